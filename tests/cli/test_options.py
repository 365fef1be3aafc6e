import io
import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from conftest import BINARY

from models import assert_same_function, conv, normal, parse, upsampler

QUICK = ["--skip", "toom-cook"]


def dynamic_upsampler():
    model = upsampler()
    for value, suffix in [(model.graph.input[0], ""), (model.graph.output[0], "2")]:
        for axis, symbol in [(0, "batch"), (2, f"height{suffix}"), (3, f"width{suffix}")]:
            value.type.tensor_type.shape.dim[axis].dim_param = symbol
    return model


def sizes(value):
    return [axis.dim_value or axis.dim_param for axis in value.type.tensor_type.shape.dim]


def test_without_a_shape_the_summary_leads_with_the_option(optimize):
    model = parse("g (float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Relu(x) }")
    assert optimize(model)[2].startswith("Add --input-shape x:1,3,224,224 ")


def test_a_tuned_model_stays_dynamic(optimize, tensormend):
    model = dynamic_upsampler()
    result, _, _ = optimize(model, "--input-shape", "x:1,32,48,48", *QUICK)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    for shape in [(1, 32, 48, 48), (2, 32, 5, 7)]:
        assert_same_function(model, result, {"x": normal(*shape)})
    tensormend("verify", "in.onnx", "out.onnx", "--input-shape", "x:1,32,48,48")


def test_fix_shapes_makes_inputs_and_outputs_static(optimize, tensormend):
    options = ["--input-shape", "x:2,32,4,6", "--fix-shapes", *QUICK]
    result, _, _ = optimize(dynamic_upsampler(), *options)
    assert sizes(result.graph.input[0]) == [2, 32, 4, 6]
    assert sizes(result.graph.output[0]) == [2, 3, 8, 12]
    refusal = tensormend("optimize", "in.onnx", "other.onnx", "--fix-shapes", status=2)
    assert "--input-shape x:" in refusal.stderr


def test_shapes_that_break_the_model_are_not_fixed(tensormend, tmp_path):
    model = parse("g (float[N] x, float[N] z) => (float[N] y) { y = Add(x, z) }")
    onnx.save(model, tmp_path / "in.onnx")
    shapes = ["--input-shape", "x:2", "--input-shape", "z:3", "--fix-shapes"]
    assert "not fixed" in tensormend("optimize", "in.onnx", "out.onnx", *shapes, status=2).stderr


def test_a_model_that_needs_real_data_says_so(optimize, tmp_path):
    model = parse("""g (float[35] x, int64[2] target) => (float[?,?] y) <int64 two = {2}> {
        t = Add(target, two)  y = Reshape(x, t) }""")
    assert "--input NAME=FILE.npy" in optimize(model)[2]
    np.save(tmp_path / "target.npy", [3, 5])
    assert optimize(model, "--input", "target=target.npy")[1]["checked"]


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<f2"])
@pytest.mark.parametrize("order", "CF")
def test_data_reads_the_same_in_any_layout(tensormend, tmp_path, dtype, order):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    onnx.save(parse("g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"), tmp_path / "a.onnx")
    clamped = "g (float[2,3] x) => (float[2,3] y) { m = Min(x, k)  y = Max(m, k) }"
    onnx.save(parse(clamped, k=values), tmp_path / "b.onnx")
    np.save(tmp_path / "x.npy", values.astype(dtype, order=order))
    bench = ["bench", "a.onnx", "b.onnx", "--seconds", "0.01"]
    tensormend(*bench, "--input", "x=x.npy")
    tensormend(*bench, status=1)


@pytest.mark.parametrize(
    ("values", "cut", "cause"),
    [(["a"], 0, "plain numbers"), ([1.0, 2.0], 1, "truncated"), ([1], 0, "takes float32")],
)
def test_unusable_data_is_refused(tensormend, tmp_path, values, cut, cause):
    onnx.save(conv(), tmp_path / "in.onnx")
    np.save(buffer := io.BytesIO(), values)
    (tmp_path / "x.npy").write_bytes(buffer.getvalue()[: -cut or None])
    refusal = tensormend("optimize", "in.onnx", "out.onnx", "--input", "x=x.npy", status=2)
    assert cause in refusal.stderr


@pytest.mark.parametrize("options", [["--max-growth", "1"], ["--compact"]])
def test_the_size_can_be_held_down(optimize, options):
    text = "g (float[1,128,28,28] x) => (float[1,128,28,28] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    model = parse(text, w=(128, 128, 3, 3))
    result, _, _ = optimize(model, *options)
    assert result.ByteSize() <= model.ByteSize() * (1.1 if options == ["--compact"] else 1)
    assert_same_function(model, result)


def test_an_endless_model_is_stopped(optimize):
    model = parse("""g (float[1] x) => (float[1] y) <int64 n = {9000000000000}, bool yes = {1}> {
        y = Loop(n, yes, x) <body = step (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            d = Identity(c)  b = Cos(a) }> }""")
    assert not optimize(model, "--time-limit", "1")[1]["checked"]


def test_a_crash_of_the_runtime_is_survived(optimize):
    divide = "g (int32[64] x) => (int32[64] y) <int32 one = {{1}}> {{ {} y = Div(x, d) }}"
    assert optimize(parse(divide.format("d = Mul(x, x)")))[1]["checked"]
    always = divide.format("z = Sub(one, one)  d = Div(one, z)")
    assert "crashes" in optimize(parse(always))[2]


def test_a_missing_provider_is_status_4(tensormend, tmp_path):
    onnx.save(conv(), tmp_path / "in.onnx")
    result = tensormend("optimize", "in.onnx", "out.onnx", "--provider", "cuda", status=4)
    assert "no CUDA provider" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


def test_a_full_disk_leaves_the_old_output(tensormend, tmp_path):
    onnx.save(upsampler(4), tmp_path / "in.onnx")
    (tmp_path / "out.onnx").write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = tensormend("optimize", "in.onnx", "out.onnx", *QUICK, status=4, preexec_fn=limit)
    assert "cannot write out.onnx" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "out.onnx"]
    assert (tmp_path / "out.onnx").read_text() == "old"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_search_leaves_nothing_broken(tensormend, tmp_path, how):
    onnx.save(upsampler(), tmp_path / "in.onnx")
    command = [BINARY, "optimize", "in.onnx", "out.onnx", "--cache", "cache", "--verbose"]

    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=listen) as run:
        run.stderr.readline()
        run.stderr.readline()
        run.send_signal(how)
        assert run.wait() == -how
    assert not (tmp_path / "out.onnx").exists()
    assert tensormend("mutants", "in.onnx", "--cache", "cache", *QUICK).stderr == ""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_removes_its_own_scratch_folders(tmp_path, how):
    onnx.save(conv(), tmp_path / "a.onnx")
    scratch = tmp_path / "tmp"
    other = scratch / "tensormend-scratch-other"
    other.mkdir(parents=True)
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *scratch*) : >waits; exec sleep 60 ;; esac\n')
    compiler.chmod(0o755)
    with subprocess.Popen(
        [BINARY, "compile", "a.onnx", "a.plan", "--cache", "cache", "--compiler", compiler],
        cwd=tmp_path,
        env={"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not (tmp_path / "waits").exists():
            assert run.poll() is None
            time.sleep(0.01)
        assert len(list(scratch.iterdir())) > 1
        run.send_signal(how)
        assert run.wait() == -how
    assert list(scratch.iterdir()) == [other]


def test_a_name_and_a_file_may_hold_an_equals_sign(tensormend, tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "axis=0"
    onnx.save(model, tmp_path / "a.onnx")
    np.save(tmp_path / "n=1.npy", normal(4))
    tensormend("run", "a.onnx", "--input", "axis=0=n=1.npy", "--output-dir", "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), -normal(4))
    assert "has a file" in tensormend("run", "a.onnx", "--input", "axis=0=no.npy", status=2).stderr


@pytest.mark.parametrize("offset", [0, 4096], ids=["header", "table"])
def test_a_damaged_database_is_cleared(tensormend, tmp_path, offset):
    (tmp_path / "db").mkdir()
    tensormend("cache", "info", "--cache", "db")
    with (tmp_path / "db/measurements.sqlite").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 100)
    assert tensormend("cache", "clear", "--cache", "db").stderr == ""
    assert tensormend("cache", "info", "--cache", "db").stderr == ""
    assert [path.name for path in (tmp_path / "db").iterdir()] == ["measurements.sqlite"]


def test_telemetry_is_off_before_onnx_runtime_is_loaded(tensormend, tmp_path):
    source = """#include <cstdlib>
        #include <fstream>
        static bool seen = !(std::ofstream("seen") << std::getenv("ORT_DISABLE_TELEMETRY"));"""
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc++", "-", "-o", "mock.so"]
    subprocess.run(command, input=source, cwd=tmp_path, text=True, check=True)
    onnx.save(conv(), tmp_path / "a.onnx")
    tensormend("bench", "a.onnx", "a.onnx", "--ort-library", "mock.so", status=None)
    assert (tmp_path / "seen").read_text() == "1"


@pytest.mark.parametrize("variables", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_bound_threads_leave_the_default_as_it_is(tensormend, tmp_path, variables):
    onnx.save(conv(), tmp_path / "a.onnx")
    command = ["bench", "a.onnx", "a.onnx", "--json", "--seconds", 0.01]
    free, bound = (json.loads(tensormend(*command, variables=v).stdout) for v in ({}, variables))
    assert bound["threads"] == free["threads"]


@pytest.mark.parametrize("options", [[], ["--node-limit", 2**64 - 1], ["--search", "mcts"]])
def test_a_recurrent_cell_stays_equal(optimize, options):
    steps = "".join(
        f"a{i} = MatMul(x{i}, u) b{i} = MatMul(x{i}, v) s{i} = Mul(a{i}, b{i}) " for i in range(4)
    )
    model = parse(
        f"""m (float[4, 512] x) => (float[1, 512] y) {{
              x0, x1, x2, x3 = Split(x) {steps} y = Sum(s0, s1, s2, s3) }}""",
        opset=11,
        u=(512, 512),
        v=(512, 512),
    )
    result, report, _ = optimize(model, "--time-limit", 20, *options)
    assert_same_function(model, result)
    assert options[:1] == ["--search"] or report["e_nodes"] > 0
