"""Quantized and 16-bit models get kernels, and stay as right as they were."""

import json

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from models import assert_outputs, normal, parse, weights

# Fusion gains so much here that no noise gives the part back to ONNX Runtime.
TAIL = " ".join(f"t{i + 1} = {('Abs', 'Neg')[i % 2]}(t{i})" for i in range(60)) + " y = Neg(t60)"
ROWS = ["--input-shape", "x:900,64"]


def as_bytes(*shape):
    return np.random.default_rng(shape).integers(-64, 64, shape, np.int8)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_kernels_only(report, summary):
    assert report["library"]["parts"] == 1 and not report["plan"]["fallback_operators"], summary


def assert_within_a_few_steps(model, feed, folder):
    expected = ReferenceEvaluator(model).run(None, feed)[0].astype(np.float32)
    assert error(np.load(folder / "out/y.npy"), expected) < 3e-3


def dynamically_quantized():
    text = f"""g (float[n,64] x) => (float[n,64] y) {{
        u, k, z = DynamicQuantizeLinear(x) i = MatMulInteger(u, q, z) f = Cast<to=1>(i)
        both = Mul(k, s) t0 = Mul(f, both) {TAIL} }}"""
    return parse(text, q=as_bytes(64, 64), s=np.full(64, 0.01, np.float32))


def test_dynamic_quantization(compile_library, run_library):
    model = dynamically_quantized()
    report, summary, _ = compile_library(model, *ROWS, seconds=40)
    assert_kernels_only(report, summary)
    assert "The correction for zero points is proved" in summary
    for x in [normal(900, 64), normal(1, 64), np.ones((3, 64), np.float32), -abs(normal(5, 64))]:
        assert_within_a_few_steps(model, {"x": x}, run_library({"x": x}))


def test_a_qdq_network_with_zero_points_at_its_borders(compile_library, run_library):
    def rounded(result, source, zero):
        return f"""{result}q = QuantizeLinear({source}, step, {zero})
                   {result} = DequantizeLinear({result}q, step, {zero})"""

    text = f"""g (float[n,3,h,w] x) => (float[n,16,?,?] y) {{
        {rounded("a", "x", "unsigned")} w1 = DequantizeLinear<axis=0>(q1, s)
        c1 = Conv<pads=[1,1,1,1], strides=[2,2]>(a, w1, bias) {rounded("b", "c1", "signed")}
        w2 = DequantizeLinear<axis=0>(q2, s) c2 = Conv<pads=[1,1,1,1]>(b, w2)
        {rounded("c", "c2", "unsigned")} w3 = DequantizeLinear<axis=0>(q3, s)
        c3 = Conv<pads=[1,1,1,1], group=16>(c, w3) t0 = Add(c3, b) {TAIL} }}"""
    constants = {"step": np.float32(0.05), "unsigned": np.uint8(120), "signed": np.int8(-9)}
    constants |= {"q1": as_bytes(16, 3, 3, 3), "q2": as_bytes(16, 16, 3, 3)}
    constants |= {"q3": as_bytes(16, 1, 3, 3), "s": np.linspace(2e-3, 4e-3, 16, dtype=np.float32)}
    model = parse(text, 19, bias=(16,), **constants)
    report, summary, _ = compile_library(model, "--input-shape", "x:1,3,96,96", seconds=40)
    assert_kernels_only(report, summary)
    assert "the windows of 3 integer products" in summary
    for shape in [(1, 3, 31, 20), (2, 3, 1, 5)]:
        feed = {"x": normal(*shape)}
        assert_within_a_few_steps(model, feed, run_library(feed))


def test_16_bit_weights_keep_their_size(compile_library, run_library):
    text = f"g (float[n,64] x) => (float[n,64] y) {{ w = Cast<to=1>(h) t0 = MatMul(x, w) {TAIL} }}"
    model = parse(text, h=weights(64, 64).astype(np.float16))
    report, summary, _ = compile_library(model, *ROWS, seconds=40)
    assert_kernels_only(report, summary)
    assert report["plan"]["weight_bytes"] < 3 * 64 * 64
    feed = {"x": normal(7, 64)}
    assert_outputs(model, feed, run_library(feed))


def test_a_float16_model_computes_in_float32_and_gets_mutants(compile_library, run_library):
    text = """g (float16[1,16,4000] x) => (float16[1,16,4000] y) {
        a = Conv<pads=[1,1]>(x, wide) b = Conv<pads=[1,1]>(a, narrow) y = Relu(b) }"""
    halves = {"wide": weights(192, 16, 3), "narrow": weights(16, 192, 3)}
    model = parse(text, **{name: w.astype(np.float16) for name, w in halves.items()})
    report, summary, _ = compile_library(model, seconds=60)
    assert_kernels_only(report, summary)
    assert report["cleanups"]["widen-halves"] == 3
    assert [rewrite["name"] for rewrite in report["rewrites"]] in (["collapse"], ["fold"]), summary
    feed = {"x": normal(1, 16, 4000).astype(np.float16)}
    assert_within_a_few_steps(model, feed, run_library(feed))


def test_bench_gives_the_error_of_quantizing_with_the_times(compare):
    text = f"g (float[n,64] x) => (float[n,64] y) {{ t0 = MatMul(x, w) {TAIL} }}"
    plain = parse(text, w=as_bytes(64, 64) * np.float32(0.01))
    for pair in [(plain, dynamically_quantized()), (dynamically_quantized(), plain)]:
        options = [*ROWS, "--seconds", 0.05, "--json"]
        result = json.loads(compare(*pair, 1, "bench", *options))
        assert 1e-3 < result["error"] < 0.1 and min(result["ms"]) > 0
        assert "Only one of them is quantized" in result["findings"][0]


def test_a_quantizer_by_axis_and_a_concat_of_bytes_pass_the_check(compile_library):
    text = f"""g (float[n,64] x) => (float[?,64] y) {{
        m = MatMul(x, w) a = Tanh(m) q = QuantizeLinear(a, steps, zeros) c = Concat<axis=0>(q, q)
        t0 = DequantizeLinear(c, steps, zeros) {TAIL} }}"""
    steps = np.linspace(0.008, 0.01, 64, dtype=np.float32)
    model = parse(text, w=(64, 64), steps=steps, zeros=np.zeros(64, np.int8))
    assert_kernels_only(*compile_library(model, "--input-shape", "x:9000,64", seconds=40)[:2])


def test_shapes_are_known_after_onnx_runtimes_own_operators(tensormend, tmp_path):
    text = f"""g (float[900,64] x) => (float[1800,64] y) {{
        q = QuantizeLinear(x, step, zero) c = com.microsoft.QLinearConcat<axis=0>(
            step, zero, q, step, zero, q, step, zero)
        t0 = DequantizeLinear(c, step, zero) {TAIL} }}"""
    model = parse(text, step=np.float32(0.05), zero=np.uint8(120))
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, tmp_path / "in.onnx")
    tensormend("compile", "in.onnx", "a.plan", "--report", "r.json", "--threads", 1)
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["plan"]["fallback_operators"] == {"QLinearConcat": 1}
