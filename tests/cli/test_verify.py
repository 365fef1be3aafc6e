import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from models import build, conv, node, parse, tensor, upsampler, weights


def test_models_with_the_same_weights_get_a_proof(compare):
    nodes = [node("Pad", ["x", "pads"], ["p"]), node("Conv", ["p", "renamed"], ["y"])]
    constants = {"pads": [0, 0, 1, 1, 0, 0, 1, 1], "renamed": weights(8, 8, 3, 3)}
    padded = build(nodes, {"x": [1, 8, 32, 32]}, {"y": [1, 8, 32, 32]}, constants)
    assert compare(conv(), padded, 0).startswith("equal\nProved on 9 boxes")

    padded.graph.node[0].attribute.append(onnx.helper.make_attribute("mode", "edge"))
    verdict = compare(conv(), padded, 1)
    assert verdict.startswith("differs")
    assert "[0, 0:8, 1:31, 31]" in verdict


@pytest.mark.parametrize(
    ("change", "verdict", "status"), [(0.05, "differs", 1), (1e-7, "close", 0)]
)
def test_one_changed_weight_is_never_equal(compare, change, verdict, status):
    kernel = weights(8, 8, 3, 3)
    kernel[5, 2, 1, 0] += change
    text = compare(conv(), conv(kernel), status)
    assert text.startswith(verdict)
    assert "[5, 2, 1, 0]" in text


def test_weights_that_a_caller_may_override_must_match_too(compare):
    a, b = conv(), conv(weights(8, 8, 3, 3, seed=1))
    for model in (a, b):
        model.graph.input.append(tensor("w", [8, 8, 3, 3]))
    assert compare(a, a, 0).startswith("equal")
    assert compare(a, b, 1).startswith("differs")


@pytest.mark.parametrize(("first", "second"), [(None, 1.00001), (None, 1 + 2e-7), (2, 2.00001)])
def test_a_refutation_with_the_same_weights_stands(compare, first, second):
    def scaled(factor):
        if factor is None:
            return conv()
        return conv(after=[node("Mul", ["c", "k"], ["y"])], constants={"k": np.float32(factor)})

    assert compare(scaled(first), scaled(second), 1).startswith("differs")


@pytest.mark.parametrize(
    "body", ["k = Mul(a, b) y = Mul(x, k)", "t = Transpose(symmetric) y = MatMul(x, t)"]
)
def test_folded_constants_are_no_refutation(optimize, compare, body):
    model = parse(
        f"m (float[2, 8] x) => (float[2, 8] y) {{ {body} }}",
        a=np.float32(0.1),
        b=np.float32(0.3),
        symmetric=weights(8, 8) + weights(8, 8).T,
    )
    folded, _, _ = optimize(model, "--time-limit", 5)
    assert len(folded.graph.node) == 1
    assert compare(model, folded, 0).startswith("close")


@pytest.mark.parametrize("command", ["verify", "optimize"])
def test_a_plan_is_named_as_one(tensormend, tmp_path, command):
    onnx.save(parse("g (float[9] x) => (float[9] y) { y = Relu(x) }"), tmp_path / "a.onnx")
    tensormend("compile", "a.onnx", "a.bin")
    assert "a.bin is a plan" in tensormend(command, "a.bin", "a.onnx", status=2).stderr


def test_outputs_without_a_finite_value_decide_nothing(compare):
    after = [node("Exp", ["c"], ["e"]), node("Neg", ["e"], ["n"]), node("Sqrt", ["n"], ["y"])]
    assert "no finite value" in compare(
        conv(None, after), conv(weights(8, 8, 3, 3, seed=1), after), 3
    )


def test_texts_are_run_on_large_values_too(compare):
    x = "x = input[64]\n"
    middle = "s = literal[](values=[1/6]) h = literal[](values=[1/2]) a = mul(x, s) b = add(a, h)"
    compare(x + "y = pointwise(x, function=HardSwish)", x + middle + " y = mul(x, b)", 1)


def test_one_changed_border_position_is_found(compare):
    mask = np.ones([1, 8, 32, 32], np.float32)
    mask[0, 3, 31, 7] = 0
    changed = conv(after=[node("Mul", ["c", "mask"], ["y"])], constants={"mask": mask})
    assert "[0, 3, 31, 7]" in compare(conv(), changed, 1)


def test_texts_get_each_verdict(compare):
    x = "x = input[8]\n"
    assert compare(x, x + "y = view[8](x, at=[i0 / 2 * 2 + i0 % 2])", 0).startswith("equal")
    assert "[4:8]" in compare(x, x + "y = view[8](x, at=[i0 % 4])", 1)
    relu = x + "r = pointwise(x, function=Relu)\n"
    assert compare(relu, relu + "y = pointwise(r, function=Abs)", 0).startswith("close")
    assert compare(relu, x, 1).startswith("differs")
    assert compare(x, x + "y = opaque[8](x)", 3).startswith("undecided")


def test_show_prints_a_text_that_verify_reads(tensormend, compare, tmp_path):
    onnx.save(conv(), tmp_path / "m.onnx")
    text = tensormend("show", "m.onnx").stdout
    assert "y = conv[1, 8, 32, 32](x, w, before=[1, 1], after=[1, 1])" in text
    assert compare(text, conv(), 0).startswith("equal")


def test_bench_compares_before_it_times(compare):
    options = ["bench", "--json", "--seconds", "0.01"]
    result = json.loads(compare(conv(), conv(), 0, *options))
    assert result["agree"]
    assert len(result["ms"]) == 2
    assert result["speedup"] > 0
    assert not json.loads(compare(conv(), conv(weights(8, 8, 3, 3, seed=1)), 1, *options))["agree"]
    assert compare(conv(), upsampler(), 2, *options) == ""


def test_the_worked_example_in_the_docs(compare):
    page = (Path(__file__).parents[2] / "docs/method.md").read_text()
    original, mutant, correction = re.findall(r"```mltp\n(.*?)```", page, re.DOTALL)
    assert compare(original, original + mutant, 1) in page
    assert compare(original, original + mutant + correction, 0) in page


def layers(first="Conv<pads=[1, 1, 1, 1]>(x, w)", middle="Softmax<axis=1>", scale=1.0):
    return parse(
        f"""m (float[1, 4, 8, 8] x) => (float[1, 4, 8, 8] y) {{
              padded = Pad(x, pads)
              a = {first}
              b = {middle}(a)
              c = Conv(b, v)
              d = Relu(c)
              y = Add(d, x)
            }}""",
        pads=np.array([0, 0, 1, 1] * 2),
        w=(4, 4, 3, 3),
        v=weights(4, 4, 1, 1) * np.float32(scale),
    )


def methods(text):
    return re.findall(
        r"^  (proved|floating point) +up to (?:output )?\"(\w+)\"", text, re.MULTILINE
    )


def test_the_parts_between_non_linear_operators_get_a_proof(compare):
    text = compare(layers(), layers(first="Conv(padded, w)"), 0)
    assert text.startswith("equal")
    assert methods(text) == [("proved", "b"), ("proved", "d"), ("proved", "y")]


@pytest.mark.parametrize(
    ("scale", "verdict", "status"), [(1 + 1e-6, "close", 0), (2, "differs", 1)]
)
def test_a_part_with_other_weights_is_compared_in_floating_point(compare, scale, verdict, status):
    text = compare(layers(), layers(scale=scale), status)
    assert text.startswith(verdict)
    assert methods(text) == [("proved", "b"), ("floating point", "d"), ("proved", "y")]


@pytest.mark.parametrize(
    "change",
    [
        {"middle": "Softmax<axis=2>"},
        {"middle": "LogSoftmax<axis=1>"},
        {"first": "Conv<pads=[2, 1, 0, 1]>(x, w)"},
    ],
)
def test_another_operator_or_linear_part_is_never_equal(compare, change):
    text = compare(layers(), layers(**change), 1)
    assert methods(text)[0] == ("floating point", "b")


def test_random_operators_are_never_matched(compare):
    def noise(second):
        body = f"a = RandomNormalLike(x) b = RandomNormalLike(x) y = Add(a, {second})"
        return parse(f"m (float[64] x) => (float[64] y) {{ {body} }}")

    assert compare(noise("a"), noise("b"), 1).startswith("differs")


def test_the_text_of_an_opaque_operator_proves_nothing(compare):
    text = 'x = input[8]\ny = opaque[8](x, type="Softmax")'
    assert compare(text, text, 3).startswith("undecided")


def test_dynamic_models_are_run_with_more_than_one_row(compare):
    def model(body, shape="N, 4"):
        return parse(f"m (float[{shape}] x) => (float[N, 4] y) {{ {body} }}", opset=13)

    mixed = model("m = ReduceMean<axes=[0]>(x) y = Add(m, x)")
    assert "x:3,4" in compare(model("y = Add(x, x)"), mixed, 1)
    assert "[?, 4]" in compare(mixed, model("y = Relu(x)", "2, 4"), 1)


def test_a_shared_name_is_no_match(compare):
    a, b = (parse(f"m (float[8] x) => (float[8] y) {{ y = {f}(x) }}") for f in ("Relu", "Tanh"))
    text = compare(a, b, 1)
    assert "matched: 0" in text
    assert methods(text) == [("floating point", "y")]
