"""`compile` to a model and its kernel library."""

import json

import numpy as np
import onnx
import pytest

from models import assert_outputs, assert_same_function, conv, normal, parse

QUICK = ["--time-limit", 8, "--threads", 1]
# Fusion gains so much here that no noise gives the part back to ONNX Runtime.
STEPS = " ".join(f"t{i + 1} = {('Abs', 'Neg')[i % 2]}(t{i})" for i in range(60))


def test_outputs_may_depend_on_data(compile_library, run_library, tensormend, tmp_path):
    model = parse(
        f"""g (float[n, 999] x) => (int64[2, found] where, float[n, 999] t60) {{
            t0 = Mul(x, w) {STEPS} low = Less(t60, bound) where = NonZero(low)
        }}""",
        w=(999,),
        bound=np.float32(-5),
    )
    report, summary, fast = compile_library(
        model, "--input-shape", "x:99,999", "--report", "r.html"
    )
    assert [node.op_type for node in fast.graph.node] == [
        "Takes0",
        "If",
        "Part0",
        "NonZero",
        "Checkpoint0",
    ]
    assert report["checked"]
    assert report["library"]["bytes"] == (tmp_path / "fast.so").stat().st_size
    assert report["plan"]["fallback_operators"] == {"NonZero": 1}
    assert "fast.so" in summary
    assert "Time by layer" in (tmp_path / "r.html").read_text()
    for rows in (99, 1, 0):
        feed = {"x": normal(rows, 999)}
        assert_same_function(model, fast, feed)
        assert_outputs(model, feed, run_library(feed))

    options = ["--library", "fast.so", "--input-shape", "x:99,999", "--seconds", 0.1, "--json"]
    assert json.loads(tensormend("bench", "in.onnx", "fast.onnx", *options).stdout)["agree"]
    assert "without its kernels" in tensormend("bench", "in.onnx", "fast.onnx", *options[2:]).stderr
    assert tensormend("verify", "in.onnx", "fast.onnx", *options[2:4]).stdout.startswith("equal")
    again = compile_library(fast)[2]
    assert len(again.functions) == len(fast.functions)


def test_an_initializer_can_still_be_overridden(compile_library, run_library):
    text = (
        f"g (float[99, 999] x, float[999] w) => (float[99, 999] t60) {{ t0 = Mul(x, w) {STEPS} }}"
    )
    model = parse(text, w=(999,))
    _, summary, fast = compile_library(model)
    assert "keep_initializers_as_inputs" in summary
    assert [node.op_type for node in fast.graph.node] == ["Mul", "Part0", "Checkpoint0"]
    assert_outputs(
        model,
        {"x": normal(99, 999), "w": normal(999)},
        run_library({"x": normal(99, 999), "w": normal(999)}),
    )


def test_what_onnx_runtime_gets_wrong_keeps_its_kernels(compile_library, run_library):
    text = "g (float[1, 4, 9, 9] x) => (float[1, 4, 10, 10] y) { p = Pad(x, pads) "
    model = parse(text + "y = MaxPool<kernel_shape = [2, 2]>(p) }", pads=np.array([0, 0, 1, 1] * 2))
    assert compile_library(model)[0]["library"]["parts"] == 1
    assert_outputs(
        model, {"x": -abs(normal(1, 4, 9, 9))}, run_library({"x": -abs(normal(1, 4, 9, 9))})
    )


def test_a_model_without_kernels_is_written_as_it_came(compile_library, run_library):
    model = parse("g (float[3, 5] x) => (float[3, 5] y) { y = Softsign(x) }")
    report, summary, fast = compile_library(model)
    assert fast.graph == model.graph
    assert report["library"]["parts"] == 0
    assert "fast.so has no kernels" in summary
    assert_outputs(model, {"x": normal(3, 5)}, run_library({"x": normal(3, 5)}))


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("in.onnx", ["--export-jobs", "jobs"], "ends in .plan"),
        ("in.onnx", ["--target", "cuda"], "ends in .plan"),
        ("fast.so", [], "same file as the input"),
        ("folder/in.onnx", [], "fast.so: it is not a regular file"),
    ],
)
def test_neither_file_is_written_if_one_cannot_be(tensormend, tmp_path, source, options, words):
    if "/" in source:
        (tmp_path / "folder").mkdir()
        (tmp_path / "fast.so").mkdir()
    onnx.save(conv(), tmp_path / source)
    before = set(tmp_path.iterdir())
    assert words in tensormend("compile", source, "fast.onnx", *options, status=2).stderr
    assert set(tmp_path.iterdir()) == before
