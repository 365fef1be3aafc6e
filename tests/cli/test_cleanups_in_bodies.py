"""Clean-ups within If, Loop, Scan and local functions."""

import numpy as np
import onnx
import pytest

from models import normal, parse

HEAD = "g (float[N,16] x, bool c) => (float[?,?] y) "
FUNCTION = '<domain: "my", opset_import: ["": 17]> '
STATISTICS = {"g": (16,), "b": (16,), "m": (16,), "v": np.full(16, 0.5, np.float32)}


def choice(then, otherwise="q = Neg(x)", result="y"):
    return f"""{result} = If(c) <then_branch = a () => (float[?,?] p) {{ {then} }},
                                 else_branch = b () => (float[?,?] q) {{ {otherwise} }}>"""


# For each case: the model, its weights, and the operators that must be left.
CASES = {
    "both branches, and what only they read": (
        "{ e = Exp(x) "
        + choice("d = Neg(e)  i = Identity(x)  p = Relu(i)", "r = Abs(x) s = Abs(x) q = Add(r, s)")
        + "}",
        {},
        "If(Relu)(Abs Add)",
    ),
    "a weight of one branch": (
        "{" + choice("t = Transpose(w)  p = MatMul(x, t)") + "}",
        {"w": (16, 16)},
        "If(MatMul)(Neg)",
    ),
    "a weight of both branches": (
        "{" + choice("t = Transpose(w)  p = MatMul(x, t)", "q = MatMul(x, w)") + "}",
        {"w": (16, 16)},
        "If(Transpose MatMul)(MatMul)",
    ),
    "batch norm, where the next free name is taken outside": (
        "{ w_ = Abs(x) "
        + choice("h = Gemm(x, w)  p = BatchNormalization(h, g, b, m, v)", result="o")
        + "y = Add(o, w_) }",
        {"w": (16, 16)} | STATISTICS,
        "Abs If(Gemm)(Neg) Add",
    ),
    "a static extent from outside, two levels down": (
        """<int64[1] second = {1}> { r = Relu(x)
        y = If(c) <then_branch = outer () => (float[?,?] o) {"""
        + choice("s = Shape(r) n = Gather(s, second) f = Cast<to=1>(n) p = Div(r, f)", result="o")
        + "}, else_branch = other () => (float[?,?] u) { u = Identity(x) }> }",
        {},
        "Relu If(If(Div)(Neg))(Identity)",
    ),
    "unknown extents inside and outside": (
        "{ z = Concat<axis=0>(x, x) "
        + choice("k = Slice(x, zero, one, zero)  s = Shape(z)  p = Expand(k, s)")
        + "}",
        {"zero": np.array([0]), "one": np.array([1])},
        "Concat If(Slice Shape Expand)(Neg)",
    ),
    "a loop-carried value that grows, and has a constant's name": (
        """<int64 n = {3}, bool yes = {1}, int64[1] first = {0}> { h = Loop(n, yes, w) <body =
        l (int64 i, bool go, float[?,16] w) => (bool on, float[?,16] next) {
            on = Identity(go)  s = Shape(w)  r = Gather(s, first)  f = Cast<to=1>(r)
            t = Neg(w)  j = Identity(t)  u = Mul(j, f)  next = Concat<axis=0>(u, x) }>
        y = Abs(h) }""",
        {"w": (1, 16)},
        "Loop(Identity Shape Gather Cast Neg Mul Concat) Abs",
    ),
    "a scan": (
        """{ last, y = Scan(w, x) <num_scan_inputs = 1, body =
        s (float[16] sum, float[16] row) => (float[16] next, float[16] out) {
            two = Constant<value_float = 2.0>()  four = Mul(two, two)
            next = Add(sum, row)  out = Mul(next, four) }> }""",
        {"w": (16,)},
        "Scan(Add Mul)",
    ),
    "a function with attributes by reference": (
        "{ y = my.F<one = 1.0, other = 3.0>(x, c) }"
        + FUNCTION
        + """F <one, other> (x, c) => (y) {
        two = Constant<value_float = 2.0>()  four = Mul(two, two)  i = Identity(x)
        k = Constant<value_float: float = @other>()  l = Neg(k)
        e = Elu<alpha: float = @one>(i)  f = Elu<alpha: float = @other>(i)"""
        + choice("eight = Add(four, four)  p = Sum(e, f, eight)", "q = Mul(l, x)")
        + "}",
        {},
        "F: Constant Neg Elu Elu If(Sum)(Mul)",
    ),
}


def outline(graph):
    def bodies(node):
        return "".join(f"({outline(a.g)})" for a in node.attribute if a.HasField("g"))

    return " ".join(node.op_type + bodies(node) for node in graph.node)


def outputs_of(tensormend, folder, file, **feed):
    np.savez(folder / "feed.npz", **feed)
    tensormend("run", file, "--input=feed.npz", "--output-dir=out")
    return np.load(folder / "out/y.npy")


@pytest.mark.parametrize("name", CASES)
def test_a_clean_up_in_a_body_holds_on_each_path(optimize, tensormend, tmp_path, name):
    text, constants, left = CASES[name]
    model = parse(HEAD + text, **constants)
    result, report, _ = optimize(model)
    assert ": ".join(map(outline, [result.graph, *result.functions])) == left
    assert report["checked"]
    assert not [note for note in report["notes"] if "withdrawn" in note]
    onnx.checker.check_model(result)
    for rows, condition in [(2, False), (3, True)]:
        before, after = (
            outputs_of(tensormend, tmp_path, file, x=normal(rows, 16), c=condition)
            for file in ("in.onnx", "out.onnx")
        )
        np.testing.assert_allclose(after, before, atol=1e-5, strict=True)


def test_verify_reaches_both_branches_of_a_boolean_input(optimize, compare):
    def merged(then, otherwise):
        return parse(HEAD + "{" + choice(f"i = Identity(x) {then}", otherwise) + "}")

    model = merged("p = Relu(i)", "j = Identity(x) q = Neg(j)")
    assert "negated" in compare(model, optimize(model)[0], 0)
    compare(model, merged("p = Abs(i)", "q = Neg(x)"), 1)
    compare(model, merged("p = Relu(i)", "q = Abs(x)"), 1)


def test_a_clean_function_is_written_back_as_it_came(optimize):
    body = "F (a) => (b) { two = Constant<value_float = 2.0>()  b = Mul(a, two) }"
    model = parse(HEAD + "{ y = my.F(x) }" + FUNCTION + body)
    result, report, _ = optimize(model)
    assert (result.functions, report["cleanups"]) == (model.functions, {})


def test_bodies_stay_in_a_model_that_cannot_be_checked(optimize):
    text = "{ j = Identity(x)  u = my.Op(j) " + choice("i = Identity(x)  p = Relu(i)") + "}"
    assert outline(optimize(parse(HEAD + text))[0].graph) == "Op If(Identity Relu)(Neg)"
