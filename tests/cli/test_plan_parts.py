"""What a plan leaves to ONNX Runtime or to its plain path, and when none is written."""

import json

import numpy as np
import onnx
import pytest

from models import assert_plan_is_right, normal, parse


@pytest.fixture
def compiled(tensormend, tmp_path):
    """Compiles a model to a.plan, and returns the report."""

    def run(model, *options):
        onnx.save(model, tmp_path / "in.onnx")
        options = ["--report", "r.json", "--threads", 1, "--time-limit", 30, *options]
        tensormend("compile", "in.onnx", "a.plan", *options)
        return json.loads((tmp_path / "r.json").read_text())

    return run


@pytest.fixture
def outputs(tensormend, tmp_path):
    """The output "y" of a plan or a model."""

    def run(file, **feed):
        command = ["run", file, "--output-dir", "out"]
        for name, array in feed.items():
            np.save(tmp_path / f"{name}.npy", array)
            command += ["--input", f"{name}={name}.npy"]
        tensormend(*command)
        return np.load(tmp_path / "out/y.npy")

    return run


def test_a_node_that_disagrees_is_found_named_and_left(compiled, outputs):
    text = """g (float[1, 2, 2, 7] x) => (float[1, 2, 2, 3] y) {
        a = Relu(x)  b = Tanh(a)
        odd = AveragePool<count_include_pad = 1, kernel_shape = [3, 1], pads = [1, 0, 1, 0],
                          strides = [1, 3]>(b)
        c = Sigmoid(odd)  y = Neg(c)
    }"""
    report = compiled(parse(text, opset=19))
    assert report["plan"]["fallback_operators"] == {"AveragePool": 1}
    assert any('AveragePool node "odd"' in note for note in report["notes"])
    x = normal(1, 2, 2, 7)
    np.testing.assert_allclose(outputs("a.plan", x=x), outputs("in.onnx", x=x), rtol=1e-5)


def test_a_quantizer_and_what_comes_before_it_have_kernels(compiled, tensormend):
    text = """g (float[8, 8] x) => (float[8, 8] y) {
        a = MatMul(x, w)  q = QuantizeLinear(a, s)  d = DequantizeLinear(q, s)  y = Tanh(d)
    }"""
    report = compiled(parse(text, w=(8, 8), s=np.float32(0.01)))
    assert report["checked"]
    assert not report["plan"]["fallback_operators"]
    tensormend("bench", "in.onnx", "a.plan", "--seconds", 0.1)


@pytest.mark.parametrize("taps", [128, 100])
def test_a_transposed_convolution_with_a_large_stride(compiled, tensormend, tmp_path, taps):
    text = f"""g (float[1, 6, 9] x) => (float[1, 2, {512 + taps}] y) {{
        y = ConvTranspose<strides = [64]>(x, w)
    }}"""
    model = parse(text, w=(6, 2, taps))
    assert compiled(model)["checked"]
    assert f"over {6 * taps}" not in tensormend("show", "a.plan").stdout
    assert_plan_is_right(tensormend, model, tmp_path)


def test_an_initializer_that_is_an_input_may_be_given(compiled, outputs):
    text = "g (float[3, 4] x, float[4, 4] w) => (float[3, 4] y) { y = MatMul(x, w) }"
    x, w = normal(3, 4), normal(4, 4)
    assert compiled(parse(text, w=np.eye(4, dtype=np.float32)))["plan"]["kernels"] > 0
    np.testing.assert_array_equal(outputs("a.plan", x=x), x)
    np.testing.assert_allclose(outputs("a.plan", x=x, w=w), x @ w, atol=1e-5)


def test_a_missing_pixel_reaches_what_it_does_in_the_model(compiled, outputs):
    text = """g (float[1, 32, 48, 48] x) => (float[1, 32, 24, 24] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(a)  b = Conv<pads = [1, 1, 1, 1]>(r, v)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    }"""
    compiled(parse(text, w=(32, 32, 3, 3), v=(32, 32, 3, 3)))
    x = normal(1, 32, 48, 48)
    x[..., 20, 21] = np.nan
    expected = outputs("in.onnx", x=x)
    assert 0 < np.isnan(expected).mean() < 0.05
    np.testing.assert_allclose(outputs("a.plan", x=x), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "maximum"),
    [
        ("1, 3, 1, 1", "GlobalMaxPool(x)"),
        ("1, 3, 1, 1", "ReduceMax<axes = [2, 3]>(x)"),
        ("1, 3, 9, 9", "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)"),
    ],
)
def test_a_maximum_treats_a_nan_as_onnx_runtime_does(compiled, outputs, shape, maximum):
    compiled(parse(f"g (float[1, 3, 9, 9] x) => (float[{shape}] y) {{ y = {maximum} }}"))
    x = normal(1, 3, 9, 9)
    x[..., 4, 5] = np.nan
    np.testing.assert_array_equal(outputs("a.plan", x=x), outputs("in.onnx", x=x))


@pytest.mark.parametrize(
    ("body", "opset", "cause"),
    [
        ("y = Softsign(x)", 28, "cannot load"),
        ("y = my.Op(x)", 17, "cannot load"),
        ("y = Gather(x, far)", 17, "does not run"),
    ],
)
def test_no_plan_is_written_that_cannot_run(tensormend, tmp_path, body, opset, cause):
    model = parse(f"g (float[4] x) => (float[4] y) {{ {body} }}", opset, far=np.full(4, 9))
    onnx.save(model, tmp_path / "in.onnx")
    assert cause in tensormend("compile", "in.onnx", "a.plan", status=2).stderr
    assert not (tmp_path / "a.plan").exists()


def test_a_known_opset_that_is_too_new_for_the_runtime_is_checked(compiled, outputs):
    model = parse("g (float[4] x) => (float[4] y) { a = Softsign(x)  y = Neg(a) }", opset=27)
    assert compiled(model)["checked"]
    x = normal(4)
    np.testing.assert_allclose(outputs("a.plan", x=x), -x / (1 + abs(x)), rtol=1e-6)


def test_without_a_finite_output_no_kernel_is_trusted(compiled):
    report = compiled(parse("g (float[4] x) => (float[4] y) { z = Sub(x, x)  y = Div(z, z) }"))
    assert not report["checked"]
    assert report["plan"]["kernels"] == 0


def test_a_dynamic_transposed_convolution_gets_no_kernel_that_visits_long_strides(
    tensormend, tmp_path
):
    model = parse(
        "g (float[1, 8, t] x) => (float[1, 1, n] y) { y = ConvTranspose<strides = [128]>(x, w) }",
        w=(8, 1, 512),
    )
    onnx.save(model, tmp_path / "in.onnx")
    summary = tensormend("compile", "in.onnx", "out.onnx", "--input-shape", "x:1,8,60").stdout
    assert "ONNX Runtime runs 1 ConvTranspose" in summary
