"""Shapes that ONNX's inference does not give, and ranks up to the limit."""

import json

import numpy as np
import onnx
import pytest

from models import assert_plan_is_right, normal, parse

CONSTANTS = {
    "w": (2, 2, 3, 3),
    "m": (6, 6),
    "q": np.arange(36, dtype=np.uint8).reshape(6, 6),
    "zero": np.array([0]),
    "one": np.array([1]),
    "two": np.array([2]),
    "rest": np.array([-1]),
}
UPSAMPLED = 'ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">'
# The reshape's target is computed in a way that ONNX's inference does not follow.
FLATTENED = "s = Shape(a)  n = ReduceProd(s)  p = Reshape(a, n)"

# For each case: the way from x to p, and the operators that need ONNX Runtime.
STATIC = {
    "a disputed rule after integers": (
        f"""i = Cast<to = 6>(x)  j = Cast<to = 1>(i)  a = {UPSAMPLED}(j, w)  {FLATTENED}""",
        {"ConvTranspose"},
    ),
    "a loose rule": (
        f'a = Einsum<equation = "abcd,de->abce">(x, m)  {FLATTENED}',
        set(),
    ),
    "dynamic quantization": (
        f"""u, k, z = DynamicQuantizeLinear(x)  i = MatMulInteger(u, q, z)  f = Cast<to = 1>(i)
        a = Mul(f, k)  {FLATTENED}""",
        set(),
    ),
    "bounds from an observed shape": (
        """a = Tan(x)  s = Shape(a)  e = Gather(s, rest)  h = Div(e, two)
        p = Slice(a, zero, h, rest)""",
        {"Tan"},
    ),
    "a branch on an extent": (
        """s = Shape(x)  e = Gather(s, zero)  c = Equal(e, one)
        p = If(c) <then_branch = a () => (float[?, ?, ?] t) { t = Squeeze(x, zero) },
                   else_branch = b () => (float[?, ?, ?, ?] u) { u = Identity(x) }>""",
        {"If"},
    ),
}

# The shape of p depends on the data in each of these.
DYNAMIC = {
    "found elements": "r = Relu(x)  f = NonZero(r)  p = Cast<to = 1>(f)",
    "a count of found elements": """r = Relu(x)  f = NonZero(r)  s = Shape(f)
        p = ConstantOfShape(s)""",
    "a bound from data": """f = Reshape(x, rest)  e = ArgMax(f)  p = Slice(f, zero, e)""",
    "a random bound": """r = RandomUniform<shape = [1], low = 1.0, high = 9.0>()
        e = Cast<to = 7>(r)  f = Reshape(x, rest)  p = Slice(f, zero, e)""",
    "a branch on data": """f = Reshape(x, rest)  e = ArgMax(f)  c = Greater(e, two)
        p = If(c) <then_branch = a () => (float[?] t) { t = Slice(f, zero, two) },
                   else_branch = b () => (float[?] u) { u = Identity(f) }>""",
}


def with_unknown_output(body, batch=1):
    model = parse(
        f"g (float[{batch}, 2, 6, 6] x) => (float[?] y) {{ {body}  y = Tanh(p) }}", **CONSTANTS
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


@pytest.fixture
def compile_model(tensormend, tmp_path):
    """Compiles a model to a.plan, and returns the operators that ONNX Runtime runs."""

    def run(model, *options):
        onnx.save(model, tmp_path / "in.onnx")
        command = ["compile", "in.onnx", "a.plan", "--report", "r.json", "--time-limit", 8]
        tensormend(*command, *options)
        report = json.loads((tmp_path / "r.json").read_text())
        assert report["checked"]
        return set(report["plan"]["fallback_operators"])

    return run


@pytest.mark.parametrize("name", STATIC)
def test_a_shape_that_no_data_can_change_is_static(compile_model, tensormend, tmp_path, name):
    body, fallbacks = STATIC[name]
    model = with_unknown_output(body)
    assert compile_model(model) == fallbacks
    assert_plan_is_right(tensormend, model, tmp_path)


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_shape_that_data_can_change_is_not_believed(tensormend, tmp_path, name):
    onnx.save(with_unknown_output(DYNAMIC[name]), tmp_path / "in.onnx")
    assert "static shapes" in tensormend("compile", "in.onnx", "a.plan", status=2).stderr


@pytest.mark.parametrize("rank", [17, 32])
@pytest.mark.parametrize(
    ("body", "fallbacks"),
    [
        ("y = Relu(x)", set()),
        ("t = Transpose(x)  e = Exp(t)  y = Transpose(e)", set()),
        ("s = Softmax<axis = 0>(x)  y = LayerNormalization(s, v)", set()),
        ("s = ReduceSum(x)  t = ReduceMax(x)  u = Add(s, t)  y = Sub(x, u)", set()),
        ("p = MatMul(x, w)  y = Add(p, v)", set()),
        ("a, b = Split<axis = 0>(x)  y = Concat<axis = 0>(b, a)", set()),
        ("s = Softsign(x)  y = Mul(s, v)", {"Softsign"}),
    ],
)
def test_each_rank_up_to_the_limit_gets_a_plan(
    compile_model, tensormend, tmp_path, rank, body, fallbacks
):
    shape = [2, 3] + [1] * (rank - 5) + [2, 4, 5]
    model = parse(f"g (float{shape} x) => (float{shape} y) {{ {body} }}", w=(5, 5), v=normal(5))
    assert compile_model(model) == fallbacks
    assert_plan_is_right(tensormend, model, tmp_path)
