import json
import subprocess

import numpy as np
import onnx
import pytest
from conftest import RUNNER

from models import assert_outputs, conv, node, normal, parse, upsampler

# With one thread a busy machine slows the plan and ONNX Runtime alike.
QUICK = ["--time-limit", 4, "--threads", 1]


@pytest.fixture
def compile_plan(tensormend, tmp_path):
    """Compiles a model to a.plan, and returns the report and the summary."""

    def run(model, *options):
        onnx.save(model, tmp_path / "in.onnx")
        summary = tensormend("compile", "in.onnx", "a.plan", "--report", "r.json", *options)
        return json.loads((tmp_path / "r.json").read_text()), summary.stdout

    return run


@pytest.fixture
def run_plan(tmp_path):
    """Runs a.plan on some arrays, with no compiler or anything else in its environment."""

    def run(feed, *options, status=0, environment=None):
        command = [RUNNER, "a.plan", "--output-dir", "out", *map(str, options)]
        for i, (name, array) in enumerate(feed.items()):
            np.save(tmp_path / f"{i}.npy", array)
            command += ["--input", f"{name}={i}.npy"]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment or {},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        assert status == 0 or (result.stderr.count("\n") == 1 and not (tmp_path / "out").exists())
        return result

    return run


def test_a_plan_is_compiled_run_shown_and_raced(compile_plan, run_plan, tensormend, tmp_path):
    model = upsampler(24)
    report, summary = compile_plan(model, "--target", "cpu", "--time-limit", 20, "--threads", 1)
    assert report["checked"]
    assert report["target"]["runtime"] == "tensormend"
    assert report["bytes_after"] == (tmp_path / "a.plan").stat().st_size
    assert report["plan"]["fallback_operators"] == {"Softsign": 1}
    assert 0 < report["plan"]["fallback_share"] < 1
    assert "ONNX Runtime runs 1 Softsign, in" in summary

    feed = {"x": normal(1, 32, 24, 24)}
    assert "Softsign" in run_plan(feed, "--repeat", 3, "--profile").stdout
    assert_outputs(model, feed, tmp_path)
    run_plan(feed, "--threads", 5)
    assert_outputs(model, feed, tmp_path)
    assert report["bytes_after"] < report["bytes_before"] + 300_000
    tensormend("run", "a.plan", "--input", "x=0.npy")
    assert "arena[" in tensormend("show", "a.plan").stdout
    for pair in [("in.onnx", "a.plan"), ("a.plan", "in.onnx"), ("a.plan", "a.plan")]:
        assert json.loads(tensormend("bench", *pair, "--seconds", 0.1, "--json").stdout)["agree"]


def test_run_takes_a_model_too(tensormend, tmp_path):
    onnx.save(conv(), tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", normal(1, 8, 32, 32))
    tensormend("run", "in.onnx", "--input", "x=x.npy", "--output-dir", "out", "--threads", 1)
    assert_outputs(conv(), {"x": normal(1, 8, 32, 32)}, tmp_path)
    assert "no input" in tensormend("run", "in.onnx", "--input", "z=x.npy", status=2).stderr
    assert "cannot run" in tensormend("run", "in.onnx", status=2).stderr


def test_bench_sees_a_plan_of_another_model(compile_plan, tensormend, tmp_path):
    compile_plan(conv(), *QUICK)
    onnx.save(conv(normal(8, 8, 3, 3)), tmp_path / "other.onnx")
    assert (
        "DIFFER" in tensormend("bench", "other.onnx", "a.plan", "--seconds", 0.1, status=1).stdout
    )


def test_parts_for_onnx_runtime_may_have_dynamic_values_within(compile_plan, run_plan, tmp_path):
    model = parse(
        """g (float[3, 5] x, int64[2] i)
        => (float[3, 5] y, int64 n, float[3, 5] x, float[3, 300] z) {
            r = Relu(x)  found = NonZero(r)  n = Size(found)  f = Cast<to = 1>(n)
            rows = Gather<axis = 1>(r, i)  s = ReduceSum(rows)  t = Mul(f, s)  y = Add(r, t)
            z = Einsum<equation = "ab,bc->ac">(y, w)
        }""",
        w=(5, 300),
    )
    report, _ = compile_plan(model, *QUICK)
    assert set(report["plan"]["fallback_operators"]) == {"NonZero", "Size"}
    assert "index 5" in run_plan({"x": normal(3, 5), "i": np.array([0, 5])}, status=2).stderr
    feed = {"x": normal(3, 5), "i": np.array([-1, 2])}
    run_plan(feed)
    assert_outputs(model, feed, tmp_path)


def test_names_reach_neither_the_compiler_nor_other_folders(compile_plan, run_plan, tmp_path):
    model = conv(after=[node("Relu", ["c"], ["y"], name='"); exit(1); /*')])
    model.graph.node[1].output[0] = model.graph.output[0].name = "../$(touch x)"
    compile_plan(model, *QUICK)
    run_plan({"x": normal(1, 8, 32, 32)})
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["_..___touch_x_.npy"]


def test_a_dynamic_model_needs_its_shape_only_if_a_node_has_no_kernel(
    compile_plan, run_plan, tensormend, tmp_path
):
    model = parse("g (float[n, 5] x) => (float[n, 5] y) { y = Softmax(x) }")
    compile_plan(model, "--input-shape", "x:3,5", "--isa", "x86-64", "--threads", 1)
    for rows in (3, 70, 0):
        run_plan({"x": normal(rows, 5)})
        assert_outputs(model, {"x": normal(rows, 5)}, tmp_path)
    tensormend("bench", "in.onnx", "a.plan", "--seconds", 0.1)
    assert "tuned for --input-shape x:1,5" in tensormend("compile", "in.onnx", "b.plan").stdout
    model.graph.node[0].op_type = "Softsign"
    onnx.save(model, tmp_path / "in.onnx")
    assert "--input-shape" in tensormend("compile", "in.onnx", "b.plan", status=2).stderr


def test_bad_plans_and_inputs_get_one_line_and_status_2(compile_plan, run_plan, tmp_path):
    compile_plan(conv(), *QUICK)
    x = normal(1, 8, 32, 32)
    for feed, words in [
        ({"x": x[0]}, "must be float32[1, 8, 32, 32], not float32[8, 32, 32]"),
        ({"x": x.astype(np.float64)}, "not float64"),
        ({"x": x, "z": x}, "no input"),
        ({}, "is missing"),
    ]:
        assert words in run_plan(feed, status=2).stderr
    good = (tmp_path / "a.plan").read_bytes()
    for contents, words in [
        (good[:-1], "is truncated"),
        (good[:-9] + bytes([good[-9] ^ 4]) + good[-8:], "is damaged"),
        (good[:12] + b"\5" + good[13:], "version 5"),
        ((tmp_path / "in.onnx").read_bytes(), "is not a plan"),
        (b"", "is empty"),
    ]:
        (tmp_path / "a.plan").write_bytes(contents)
        assert words in run_plan({"x": x}, status=2).stderr


@pytest.mark.parametrize("compiler", ["no-such-compiler", "/bin/true"])
def test_a_missing_compiler_gets_status_4_and_advice(tensormend, tmp_path, compiler):
    onnx.save(conv(), tmp_path / "in.onnx")
    result = tensormend("compile", "in.onnx", "a.plan", "--compiler", compiler, status=4)
    assert "Install GCC" in result.stderr
    assert not (tmp_path / "a.plan").exists()


def test_a_run_allocates_nothing(compile_plan, run_plan):
    counter = RUNNER.with_name("libtensormend-malloc-counter.so")
    if not counter.exists():
        pytest.skip("a sanitizer has its own malloc")
    # Fusion gains so much here that no noise gives the model back to ONNX Runtime.
    steps = " ".join(f"t{i + 1} = {('Abs', 'Neg')[i % 2]}(t{i})" for i in range(180))
    text = f"g (float[99, 999] x) => (float[99, 999] t180) {{ t0 = Softmax(x) {steps} }}"
    report, _ = compile_plan(parse(text), "--threads", 2)
    assert not report["plan"]["fallback_operators"]
    counts = [
        run_plan(
            {"x": normal(99, 999)},
            "--quiet",
            "--repeat",
            runs,
            environment={"LD_PRELOAD": str(counter)},
        ).stderr
        for runs in (10, 10, 99)
    ]
    assert "allocations" in counts[0]
    assert counts[1] == counts[2]  # The first also made the folder.


def test_the_runner_needs_nothing_of_the_optimizer():
    libraries = subprocess.run(["ldd", RUNNER], capture_output=True, text=True, check=True).stdout
    assert "libdnnl" in libraries
    assert not any(name in libraries for name in ["libz3", "libprotobuf", "libsqlite", "libonnx"])


SHUFFLES = " ".join(f"t{i} = Transpose(s{i}) s{i + 1} = Reshape(t{i}, shape)" for i in range(14))


@pytest.mark.parametrize(
    ("shape", "body", "fallback"),
    [
        ("1, 2, 4, 4", "p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
         "ceil_mode = 1>(x)", {}),
        ("1, 2, 14, 14", 'p = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, w)',
         {"ConvTranspose": 1}),
        ("1, 2, 7, 7", "s = SplitToSequence(x) p = ConcatFromSequence<axis = 0>(s)",
         {"SplitToSequence": 1, "ConcatFromSequence": 1, "Tanh": 1}),
        ("1, 2, 4, 4", "p = AveragePool<kernel_shape = [2, 2], strides = [2, 2], "
         "count_include_pad = 1, ceil_mode = 1>(x)", {"AveragePool": 1}),
        ("1, 2, 1, 7", "p = ReduceMax<axes = [2, -2]>(x)", {}),
        ("7, 14", f"s0 = Reshape(x, shape) {SHUFFLES} p = Relu(s14)", {}),
    ],
)  # fmt: skip
def test_awkward_models_get_a_checked_plan(compile_plan, shape, body, fallback):
    text = f"g (float[1, 2, 7, 7] x) => (float[{shape}] y) {{ {body} y = Tanh(p) }}"
    model = parse(text, w=(2, 2, 3, 3), unread=(64, 64), shape=np.array([7, 14]))
    report, _ = compile_plan(model, *QUICK)
    assert report["checked"]
    assert report["error"] < 1e-6
    assert report["plan"]["fallback_operators"] == fallback


def test_no_plan_is_written_beyond_the_tolerance(tensormend, tmp_path):
    # ONNX Runtime's own fusion of this Pad is wrong, which must not excuse a plan.
    model = parse(
        """g (float[1, 4, 9, 9] x) => (float[1, 4, 10, 10] y, float[1, 4, 9, 9] z) {
            p = Pad(x, pads)  y = MaxPool<kernel_shape = [2, 2]>(p)  z = Softmax(x)
        }""",
        pads=np.array([0, 0, 1, 1] * 2),
    )
    onnx.save(model, tmp_path / "in.onnx")
    result = tensormend("compile", "in.onnx", "a.plan", "--tolerance", 1e-12, *QUICK, status=1)
    assert 'output "z"' in result.stderr
    assert not (tmp_path / "a.plan").exists()
