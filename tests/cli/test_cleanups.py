import numpy as np
import onnx
import pytest

from models import assert_same_function, normal, operators, parse

STATISTICS = {"g": (4,), "b": (4,), "m": (4,), "v": np.full(4, 0.5, np.float32)}
NORM = "BatchNormalization<epsilon=0.1>(c, g, b, m, v)"
SHAPE = "<int64[1] first = {0}, int64[1] second = {1}, int64[1] rest = {-1}, int64[1] two = {2}>"

# For each case: the model, its weights, and the operators that must be left.
CASES = {
    "dead, twin and identity nodes": (
        """(float[N,4] x) => (float[N,4] y) {
        dead = Exp(x)  i = Identity(x)  a = Relu(i)  b = Relu(x)  y = Add(a, b) }""",
        {},
        "Relu Add",
    ),
    "twins with other attributes": (
        """(float[N,4] x) => (float[N,4] y) {
        a = Elu<alpha=1.0>(x)  b = Elu<alpha=2.0>(x)  y = Add(a, b) }""",
        {},
        "Elu Elu Add",
    ),
    "twin outputs": (
        "(float[N,4] x) => (float[N,4] y, float[N,4] z) { y = Relu(x)  z = Relu(x) }",
        {},
        "Relu Relu",
    ),
    "a computed weight": (
        """(float[N,64] x) => (float[N,64] y) {
        n = ReduceL2(w)  u = Div(w, n)  t = Transpose(u)  y = MatMul(x, t) }""",
        {"w": (64, 64)},
        "MatMul",
    ),
    "a tied weight": (
        "(float[N,64] x) => (float[N,64] y) { t = Transpose(w) h = MatMul(x, w) y = MatMul(h, t) }",
        {"w": (64, 64)},
        "Transpose MatMul MatMul",
    ),
    "a broadcast constant": (
        """(float[N,64,64] x) => (float[N,64,64] y) <int64[2] s = {64,64}> {
        e = Expand(w, s)  y = Add(x, e) }""",
        {"w": (64,)},
        "Expand Add",
    ),
    "only the cast that changes nothing": (
        """(float[N,4] x) => (float[N,4] y) {
        f = Cast<to=1>(x)  i = Cast<to=6>(f)  y = Cast<to=1>(i) }""",
        {},
        "Cast Cast",
    ),
    "a dynamic flatten": (
        f"""(float[N,4,6] x) => (float[N,?] y) {SHAPE} {{
        s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  y = Reshape(x, t) }}""",
        {},
        "Reshape",
    ),
    "a static extent of a dynamic shape": (
        f"""(float[N,4] x) => (float[N,4] y) {SHAPE} {{
        s = Shape(x)  c = Gather(s, second)  f = Cast<to=1>(c)  y = Div(x, f) }}""",
        {},
        "Div",
    ),
    "extents that trade places": (
        f"""(float[N,N,2] x) => (float[?,?,2] y) {SHAPE} {{
        s = Shape(x)  a = Gather(s, first)  b = Gather(s, second)
        t = Concat<axis=0>(b, a, two)  y = Reshape(x, t) }}""",
        {},
        "Shape Gather Gather Concat Reshape",
    ),
    "a shape rule that ignores broadcasting": (
        """(float[N,4,2] x) => (float[?,?,?] y, int64[3] s) {
        y = Einsum<equation="bij,bjk->bik">(w, x)  e = Shape(y)  s = Neg(e) }""",
        {"w": (1, 4, 4)},
        "Einsum Shape Neg",
    ),
    "batch norm after Conv": (
        f"(float[N,2,5] x) => (float[N,4,3] y) {{ c = Conv(x, w)  y = {NORM} }}",
        {"w": (4, 2, 3)} | STATISTICS,
        "Conv",
    ),
    "batch norm after ConvTranspose": (
        f"""(float[N,4,5] x) => (float[N,4,7] y) {{
        c = ConvTranspose(x, w, k)  y = {NORM} }}""",
        {"w": (4, 4, 3), "k": (4,)} | STATISTICS,
        "ConvTranspose",
    ),
    "batch norm after Gemm": (
        f"""(float[N,4] x) => (float[N,4] y) {{
        c = Gemm<alpha=0.5, beta=-2.0>(x, w, k)  y = {NORM} }}""",
        {"w": (4, 4), "k": (4,)} | STATISTICS,
        "Gemm",
    ),
    "batch norm after an output": (
        f"(float[N,2,5] x) => (float[N,4,3] y, float[N,4,3] c) {{ c = Conv(x, w)  y = {NORM} }}",
        {"w": (4, 2, 3)} | STATISTICS,
        "Conv BatchNormalization",
    ),
    "a value that only a subgraph reads": (
        """(float[N,4] x) => (float[N,4] y) <bool yes = {1}> { r = Relu(x)  t = Identity(r)
        y = If(yes) <then_branch = a () => (float[N,4] p) { p = Add(t, w) },
                     else_branch = b () => (float[N,4] q) { q = Neg(t) }> }""",
        {"w": (4,)},
        "Relu Identity If",
    ),
    "a quantized weight": (
        """(float[N,4] x) => (float[N,4] y) <float s = {0.5}> {
        d = DequantizeLinear(w, s)  y = Add(x, d) }""",
        {"w": np.arange(4, dtype=np.int8)},
        "DequantizeLinear Add",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_clean_up_holds_at_any_size(optimize, name):
    text, constants, left = CASES[name]
    model = parse("g " + text, 19, **constants)
    result, _, _ = optimize(model)
    assert operators(result) == left
    assert result.ByteSize() <= model.ByteSize()
    for size in (1, 3):
        axes = model.graph.input[0].type.tensor_type.shape.dim
        shape = [axis.dim_value or size + i for i, axis in enumerate(axes)]
        assert_same_function(model, result, {"x": 4 * normal(*shape)})


def test_the_summary_has_an_operator_table(optimize):
    model = parse("g " + CASES["dead, twin and identity nodes"][0])
    _, report, summary = optimize(model)
    assert ["Relu", "2", "1"] in [line.split() for line in summary.splitlines()]
    assert report["operators"]["after"] == {"Add": 1, "Relu": 1}
    assert "Exp" in operators(optimize(model, "--skip", "remove-dead")[0])


def test_random_operators_are_neither_merged_nor_folded_nor_seeded(optimize):
    model = parse("""g (float[4] x) => (float[4] y) {
        a = RandomNormal<shape=[4]>()  b = RandomNormal<shape=[4]>()
        i = Identity(x)  y = Sum(a, b, i) }""")
    result, report, _ = optimize(model)
    assert operators(result) == "RandomNormal RandomNormal Sum"
    assert result.graph.node[0] == model.graph.node[0]
    assert report["checked"]


def test_ir_version_3_lists_new_initializers_as_inputs(optimize):
    text = "g (float[2,4] x, float[4,4] w) => (float[2,4] y) { t = Neg(w)  y = MatMul(x, t) }"
    model = parse(text, 7, w=(4, 4))
    result, _, _ = optimize(model)
    assert [value.name for value in result.graph.input] == ["x", "t"]
    assert_same_function(model, result)


def test_no_shape_is_taken_from_a_rule_that_rounds_differently(optimize):
    model = parse("""g (float[1,1,10,10] x) => (int64[4] y) <float[4] k = {1, 1, 0.7, 0.9}> {
        r = Resize(x, , k)  s = Shape(r)  y = my.Op(s) }""")
    assert operators(optimize(model)[0]) == "Resize Shape Op"


def test_a_random_function_does_not_cost_the_clean_ups(optimize):
    model = parse("""g (float[4] x) => (float[4] y) { i = Identity(x)  y = my.Noise(i) }
        <domain: "my", opset_import: ["": 17]> Noise (a) => (b) { b = RandomNormalLike(a) }""")
    result, report, _ = optimize(model)
    assert operators(result) == "Noise"
    assert report["checked"]


def test_an_overridable_initializer_is_not_folded(optimize):
    text = "g (float[4] x, float[4] w) => (float[4] y) { t = Neg(w)  y = Add(x, t) }"
    result, _, summary = optimize(parse(text, w=(4,)))
    assert operators(result) == "Neg Add"
    assert "overridden" in summary


def test_a_model_that_does_not_load_is_still_cleaned_up(optimize):
    text = "g (float[4] x) => (float[4] y) { t = Neg(w)  u = my.Op(t)  y = Add(x, u) }"
    result, report, summary = optimize(parse(text, w=(4,)))
    onnx.checker.check_model(result)
    assert operators(result) == "Op Add"
    assert not report["checked"]
    assert "not checked" in summary


def test_a_change_that_cannot_be_checked_is_not_made_and_quiet_says_so(tensormend, tmp_path):
    text = """g (float[4] x) => (float[4] y) {
        a = Identity(x)  u = my.Op(a)  v = Identity(u)  y = Relu(v)
    }"""
    onnx.save(parse(text), tmp_path / "in.onnx")
    assert "not checked" in tensormend("optimize", "in.onnx", "out.onnx", "--quiet").stderr
    assert operators(onnx.load(tmp_path / "out.onnx")) == "Op Identity Relu"


def test_data_that_gives_only_nan_is_refused(tensormend, tmp_path):
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = Neg(x) }"), tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", np.full(4, np.nan, np.float32))
    done = tensormend("optimize", "in.onnx", "out.onnx", "--input", "x=x.npy", status=2)
    assert '"y" has no finite value' in done.stderr
