"""`verify` on models that agree on normal random data at the usual sizes."""

import numpy as np
import pytest

from models import parse, weights

FLOATS = "g (float[4, 64] x) => (float[4, 64] y)"
CONSTANTS = {
    "zero": np.float32(0),
    "six": np.float32(6),
    "thousand": np.float32(1000),
    "one": np.int64(1),
    "bias": np.where(np.arange(64) < 3, -1e9, 0).astype(np.float32),
    "w": weights(64, 64),
    "v": weights(64, 64, seed=1),
}
POOL = "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = {}>(x)"
CHOICE = """{result} = If(flag) <
    then_branch = a () => (float[4, 64] t) {{ t = {then}({x}) }},
    else_branch = b () => (float[4, 64] e) {{ e = {otherwise}({x}) }}>"""


@pytest.mark.parametrize(
    ("signature", "first", "second"),
    [
        (FLOATS, "y = Relu(x)", "y = Clip(x, zero, six)"),
        (FLOATS, "y = Relu(x)", "y = Clip(x, zero, thousand)"),
        (FLOATS, "p = MatMul(x, w) y = Add(p, bias)", "p = MatMul(x, v) y = Add(p, bias)"),
        ("g (float[N, 3, H, W] x) => (float[N, 3, A, B] y)", POOL.format(0), POOL.format(1)),
        ("g (int64[32] x) => (int64[32] y)", "y = Identity(x)", "y = Mul(x, x)"),
    ],
)
def test_the_models_differ(compare, signature, first, second):
    models = [parse(f"{signature} {{ {body} }}", **CONSTANTS) for body in (first, second)]
    assert compare(*models, 1).startswith("differs")


def make_loop(then):
    """Its then-branch runs from the third iteration on."""
    choice = CHOICE.format(result="next", x="carried", then=then, otherwise="Tanh")
    return parse(
        f"""g (float[4, 64] x, int64 count) => (float[4, 64] y) {{
            y = Loop(count, , x) <body = body (int64 i, bool go, float[4, 64] carried)
                => (bool more, float[4, 64] next) {{
                    more = Identity(go) flag = Greater(i, one) {choice}
            }}>
        }}""",
        **CONSTANTS,
    )


def make_function(function):
    """`function` names the operators of the two branches, of which the test data reaches one."""
    choice = CHOICE.format(result="r", x="u", then=function[0], otherwise=function[1])
    return parse(
        f"""g (float[4, 64] x, bool c) => (float[4, 64] y) {{ y = my.choose(x, c) }}
        <domain: "my", opset_import: ["": 17]> choose (u, flag) => (r) {{ {choice} }}"""
    )


def test_branches_within_loops_are_recorded(compare):
    assert compare(make_loop("Identity"), make_loop("Abs"), 1).startswith("differs")
    assert compare(make_loop("Identity"), make_loop("Sum"), 0).startswith("close")


def test_branches_within_functions_are_recorded(compare):
    same = make_function(["Sum", "Sum"])
    for wrong in (["Abs", "Sum"], ["Sum", "Abs"]):
        assert compare(same, make_function(wrong), 1).startswith("differs")
    assert "branches" in compare(same, make_function(["Identity", "Identity"]), 0)
