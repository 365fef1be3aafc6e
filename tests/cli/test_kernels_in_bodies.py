"""`compile` gives kernels to the nodes within If, Loop and local functions."""

import numpy as np
import onnx
import pytest

from models import assert_outputs, assert_same_function, normal, parse


def layer(source, result, weight="w"):
    """Fusion gains so much here that no noise gives the part back to ONNX Runtime."""
    steps = [f"{result}{i + 1} = {('Abs', 'Neg')[i % 2]}({result}{i})" for i in range(60)]
    return f"{result}0 = MatMul({source}, {weight}) {' '.join(steps)} {result} = Neg({result}60)"


def branches(then, otherwise):
    return f"""If(c) <then_branch = a () => (float[?,?] p) {{ {then} }},
                      else_branch = b () => (float[?,?] q) {{ {otherwise} }}>"""


GROWING_LOOP = f"""Loop(turns, always, x) <body = b (int64 i, bool go, float[?,?] past)
    => (bool on, float[?,?] longer) {{
        on = Identity(go) {layer("past", "p")} longer = Concat<axis=0>(p, x) }}>"""
HEAD = "g (float[n,64] x, bool c) => (float[?,?] y) "
CASES = {
    "both branches, which share a weight": (
        f"{{ e = Neg(x) y = {branches(layer('x', 'p'), layer('e', 'q'))} }}",
        2,
    ),
    "a loop whose value grows": (
        f"<int64 turns = {{4}}, bool always = {{1}}> {{ y = {GROWING_LOOP} }}",
        1,
    ),
    "a loop in a branch in a function": (
        f"""{{ y = my.f(x, c, w) }}
        <domain: "my", opset_import: ["": 17]> f (x, c, w) => (y) {{
            turns = Constant<value_int=2>() always = Constant<value=bool {{1}}>()
            y = {branches("p = Abs(x)", f"q = {GROWING_LOOP}")} }}""",
        1,
    ),
    "kernels before a branch and in it": (
        f"{{ {layer('x', 'e')} y = {branches(layer('e', 'p'), 'q = Abs(e)')} }}",
        2,
    ),
    "a function that is called twice": (
        f"""{{ h = my.f(x, w) y = my.f(h, w) }}
        <domain: "my", opset_import: ["": 17]> f (a, b) => (r) {{ {layer("a", "r", "b")} }}""",
        1,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_body_gets_kernels_for_all_shapes(case, compile_library, run_library):
    text, parts = CASES[case]
    model = parse(HEAD + text, w=(64, 64))
    options = ["--input-shape", "x:900,64", "--skip", "strassen"]
    report, summary, fast = compile_library(model, *options, seconds=40)
    assert report["library"]["parts"] == parts, summary
    for rows, choice in [(900, True), (7, False), (1, True)]:
        feed = {"x": normal(rows, 64), "c": np.array(choice)}
        assert_outputs(model, feed, run_library(feed))
    assert_same_function(model, fast, feed)
    if case == next(iter(CASES)):
        again, summary, _ = compile_library(fast, *options, seconds=40)
        assert again["library"]["parts"] == parts, summary


def test_a_body_refuses_an_edited_weight(compile_library, tensormend, tmp_path):
    model = parse(f"{HEAD} {{ y = {branches(layer('x', 'p'), layer('x', 'q'))} }}", w=(64, 64))
    fast = compile_library(model, "--input-shape", "x:900,64", seconds=40)[2]
    fast.graph.initializer[0].raw_data = bytes(4 * 64 * 64)
    onnx.save(fast, tmp_path / "fast.onnx")
    np.savez(tmp_path / "feed.npz", x=normal(9, 64), c=np.array(True))
    done = tensormend("run", "fast.onnx", "--library", "fast.so", "--input", "feed.npz", status=2)
    assert "not the weight that it was compiled with" in done.stderr


def test_a_function_keeps_its_defaults_and_its_opsets(compile_library, run_library):
    text = f"""{{ y = {branches(layer("x", "p"), "q = my.f(x)")} }}
    <domain: "my", opset_import: ["": 17, "ai.onnx.ml": 1]> f <slope: float = 0.5> (a) => (r) {{
        b = LeakyRelu<alpha: float = @slope>(a)
        r = ai.onnx.ml.Scaler<offset=[0.0], scale=[2.0]>(b) }}"""
    model = parse(HEAD + text, w=(64, 64))
    report, _, fast = compile_library(model, "--input-shape", "x:900,64", seconds=40)
    assert report["cleanups"]["inline-functions"] == 1
    onnx.checker.check_model(fast)
    x = normal(5, 64)
    y = np.load(run_library({"x": x, "c": np.array(False)}) / "out/y.npy")
    np.testing.assert_array_equal(y, np.where(x < 0, x, 2 * x))


def test_a_loop_without_turns_keeps_the_shape_of_its_scan(compile_library, run_library, tmp_path):
    text = f"""g (float[n,64] x, int64 turns) => (float[?,?,?] y) {{
        y = Loop(turns, "") <body = b (int64 i, bool go) => (bool on, float[?,?] p) {{
            on = Identity(go) {layer("x", "p")} }}> }}"""
    np.savez(tmp_path / "feed.npz", x=normal(900, 64), turns=np.array(3))
    report = compile_library(parse(text, w=(64, 64)), "--input", "feed.npz", seconds=40)[0]
    assert report["library"]["parts"] == 1
    folder = run_library({"x": normal(5, 64), "turns": np.array(0)})
    assert np.load(folder / "out/y.npy").shape == (0, 0, 64)


@pytest.mark.parametrize("opset", [8, 10])
def test_a_dynamic_model_of_an_old_opset_gets_kernels(opset, compile_library, run_library):
    inputs = "float[n,64] x" + (", float[64,64] w" if opset < 9 else "")
    model = parse(f"g ({inputs}) => (float[n,64] y) {{ {layer('x', 'y')} }}", opset, w=(64, 64))
    report, summary, _ = compile_library(model, "--input-shape", "x:900,64", seconds=40)
    assert report["library"]["parts"] == 1, summary
    feed = {"x": normal(5, 64)}
    assert_outputs(model, feed, run_library(feed))
    assert np.load(run_library({"x": normal(0, 64)}) / "out/y.npy").shape == (0, 64)
