"""--target cuda: without a GPU, for a described one, and on the test double."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import RUNNER

from models import assert_plan_is_right, conv, node, normal, parse

ROOT = Path(__file__).parents[2]
H100 = ROOT / "runtime/cuda/h100.json"
DOUBLE = RUNNER.parents[1] / "tests/cuda/double"
ON_THE_DOUBLE = {"LD_LIBRARY_PATH": str(DOUBLE)}
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
COMPILE = ["compile", "in.onnx", "a.plan", "--target", "cuda", "--report", "r.json"]

needs_toolkit = pytest.mark.skipif(
    not (DOUBLE / "libtensormend-cuda-double.so").exists(), reason="there is no CUDA toolkit"
)

BLOCK = parse(
    """g (int64[1, 12] ids, float[1, 32, 6, 8] x) => (float[1, 12, 12] y, float[1, 32, 3, 4] p) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  s = Add(c, x)  r = Relu(s)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)  keys = Reshape(p, shape)
        e = Gather(table, ids)  n = LayerNormalization(e, b, b)
        scores = MatMul(n, keys)  y = Softmax(scores)
    }""",
    w=(32, 32, 3, 3),
    b=(32,),
    table=(50, 32),
    shape=np.array([1, 32, 12]),
)
FEED = {"ids": np.arange(-3, 9)[None], "x": normal(1, 32, 6, 8)}


def test_without_a_gpu_there_is_one_line_and_status_4(tensormend, tmp_path):
    onnx.save(conv(), tmp_path / "in.onnx")
    for result in [
        tensormend(*COMPILE, status=4, variables=NO_GPU),
        tensormend("describe", program=RUNNER, status=4, variables=NO_GPU),
    ]:
        assert result.stderr.count("\n") == 1
        assert "no NVIDIA GPU" in result.stderr or "no CUDA back end" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


@pytest.mark.parametrize(
    "options",
    [["--tf32"], ["--device-description", H100], ["--target", "cuda", "--isa", "x86-64"]],
)
def test_an_option_of_the_other_target_is_refused(tensormend, tmp_path, options):
    onnx.save(conv(), tmp_path / "in.onnx")
    assert "is for --target" in tensormend(*COMPILE[:3], *options, status=2).stderr


@needs_toolkit
def test_a_described_gpu_gets_a_plan_that_is_marked(tensormend, tmp_path):
    onnx.save(BLOCK, tmp_path / "in.onnx")
    summary = tensormend(*COMPILE, "--device-description", H100).stdout
    assert "neither measured nor checked" in summary
    assert " ms" not in summary
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["checked"], report["plan"]["measured"], report["ms_after"]) == (
        False,
        False,
        None,
    )
    shown = tensormend("show", "a.plan").stdout
    assert "plan for cuda sm_90" in shown
    assert "neither measured nor checked" in shown
    assert "library conv+add+Relu" in shown
    assert "no NVIDIA GPU" in tensormend("run", "a.plan", status=4, variables=NO_GPU).stderr

    tensormend(*COMPILE, "--device-description", H100, variables=ON_THE_DOUBLE)
    printed = assert_plan_is_right(tensormend, BLOCK, tmp_path, FEED, variables=ON_THE_DOUBLE)
    assert "never checked" in printed


@needs_toolkit
def test_bad_descriptions_and_unknown_operators_get_status_2(tensormend, tmp_path):
    onnx.save(
        conv(after=[node("Tan", ["c"], ["s"]), node("Softsign", ["s"], ["y"])]),
        tmp_path / "in.onnx",
    )
    good = json.loads(H100.read_text())
    for text, words in [
        (json.dumps(good), "no kernel for Softsign, Tan"),
        ("[1, 2", "no description of a GPU"),
        (json.dumps(good | {"deviceName": 7}), "no description of a GPU"),
        (json.dumps(good | {"deviceVer": 10}), "cuDNN cannot plan"),
        (json.dumps(good | {"driverVer": 11080}), "driver is for CUDA 11"),
    ]:
        (tmp_path / "gpu.json").write_text(text)
        assert words in tensormend(*COMPILE, "--device-description", "gpu.json", status=2).stderr
    assert not (tmp_path / "a.plan").exists()


@needs_toolkit
def test_the_search_times_checks_and_races_on_the_gpu(tensormend, tmp_path):
    onnx.save(BLOCK, tmp_path / "in.onnx")
    result = tensormend(
        *COMPILE, "--time-limit", 25, "--tune", 5, "--verbose", variables=ON_THE_DOUBLE
    )
    assert "toom-cook" in result.stderr or "as-matmul" in result.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["checked"], report["plan"]["measured"], report["plan"]["tf32"]) == (
        True,
        True,
        False,
    )
    assert "double" in report["hardware"]
    assert report["plan"]["tuning"]["seconds"] > 0
    assert_plan_is_right(tensormend, BLOCK, tmp_path, FEED, variables=ON_THE_DOUBLE)
    tensormend("bench", "in.onnx", "a.plan", "--seconds", 0.1, variables=ON_THE_DOUBLE)
    full = ON_THE_DOUBLE | {"DOUBLE_MEMORY": "20000"}
    assert "out of memory" in tensormend("run", "a.plan", status=4, variables=full).stderr


@needs_toolkit
def test_tf32_has_a_wider_tolerance_unless_one_is_given(tensormend, tmp_path):
    model = parse("g (float[9, 64] x) => (float[9, 8] y) { y = MatMul(x, w) }", w=(64, 8))
    onnx.save(model, tmp_path / "in.onnx")
    options = [*COMPILE, "--tf32", "--time-limit", 0.01]  # So it keeps its default, cuBLAS.
    assert "with TF32" in tensormend(*options, variables=ON_THE_DOUBLE).stdout
    assert 1e-4 < json.loads((tmp_path / "r.json").read_text())["error"] < 1e-3
    tensormend(*options, "--tolerance", 1e-4, variables=ON_THE_DOUBLE, status=1)


@needs_toolkit
def test_the_libraries_may_be_wheels_of_another_major_version(tensormend, tmp_path):
    onnx.save(BLOCK, tmp_path / "in.onnx")
    tensormend(*COMPILE, "--device-description", H100, variables=ON_THE_DOUBLE)
    wheels = tmp_path / "my [env]/lib/python3.12/site-packages/nvidia"
    for file in filter(Path.is_symlink, DOUBLE.iterdir()):
        (wheels / file.stem / "lib").mkdir(parents=True)
        (wheels / file.stem / "lib" / file.name).symlink_to(file)
    variables = NO_GPU | {"VIRTUAL_ENV": str(tmp_path / "my [env]")}
    assert_plan_is_right(tensormend, BLOCK, tmp_path, FEED, variables=variables)


@needs_toolkit
def test_a_dynamic_model_stays_dynamic_and_its_mutants_have_a_plain_path(tensormend, tmp_path):
    model = parse(
        """g (float[n, 32, h, w] x) => (float[n, 32, h, w] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, k)  y = Relu(c)
        }""",
        k=(32, 32, 3, 3),
    )
    onnx.save(model, tmp_path / "in.onnx")
    options = ["--input-shape", "x:1,32,16,16", "--time-limit", 30]
    tensormend(*COMPILE, *options, variables=ON_THE_DOUBLE)
    spoiled = normal(2, 32, 7, 9)
    spoiled[0, 0, 3, 3] = np.nan
    for x in [normal(3, 32, 5, 11), spoiled]:
        assert_plan_is_right(tensormend, model, tmp_path, {"x": x}, variables=ON_THE_DOUBLE)
    np.save(tmp_path / "empty.npy", normal(0, 32, 4, 4))
    refused = tensormend(
        "run", "a.plan", "--input", "x=empty.npy", status=2, variables=ON_THE_DOUBLE
    )
    assert "does not take the shapes" in refused.stderr


@needs_toolkit
def test_a_float16_model_sums_in_float32(tensormend, tmp_path):
    model = parse("g (float16[2, 4096] x) => (float16[2, 3] y) { y = MatMul(x, w) }")
    ones = onnx.numpy_helper.from_array(np.ones((4096, 3), np.float16), "w")
    model.graph.initializer.append(ones)
    onnx.save(model, tmp_path / "in.onnx")
    tensormend(*COMPILE, "--time-limit", 10, variables=ON_THE_DOUBLE)
    np.save(tmp_path / "x.npy", np.full((2, 4096), 1.5, np.float16))
    tensormend("run", "a.plan", "--input", "x=x.npy", "--output-dir", "o", variables=ON_THE_DOUBLE)
    np.testing.assert_array_equal(np.load(tmp_path / "o/y.npy"), np.full((2, 3), 6144, np.float16))


@needs_toolkit
def test_jobs_tune_for_a_gpu_that_first_describes_itself(tensormend, tmp_path):
    onnx.save(BLOCK, tmp_path / "in.onnx")
    command = [*COMPILE, "--export-jobs", "jobs", "--time-limit", 12]
    assert "must first be described" in tensormend(*command, status=3).stdout
    tensormend("measure", "jobs", program=RUNNER, status=4, variables=NO_GPU)
    for _ in range(6):
        tensormend("measure", "jobs", program=RUNNER, variables=ON_THE_DOUBLE)
        result = tensormend(*command, status=None, variables=ON_THE_DOUBLE)
        if result.returncode != 3:
            break
    assert "on Test double" in result.stdout, result.stderr
    assert_plan_is_right(tensormend, BLOCK, tmp_path, FEED, variables=ON_THE_DOUBLE)


@needs_toolkit
def test_gpu_check_builds_its_runner_outlasts_a_hang_and_goes_on_later(tmp_path):
    def gpu_check(script, *arguments, status=0, **variables):
        result = subprocess.run(
            [script, *arguments], env=variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    bundle = tmp_path / "bundle.tar.gz"
    gpu_check(ROOT / "scripts/gpu-check", "bundle", bundle, "--quick", **os.environ | ON_THE_DOUBLE)
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path], check=True)
    run = [tmp_path / "tensormend-gpu-check/scripts/gpu-check", "run", "--results", tmp_path / "r"]
    # The system's own compiler, if it has one, is what a GPU machine would use.
    there = ON_THE_DOUBLE | {"PATH": os.environ["PATH"]}
    there["CXX"] = "/usr/bin/g++" if Path("/usr/bin/g++").exists() else os.environ["CXX"]
    assert "The time is up" in gpu_check(*run, "--minutes", "0", status=3, **there)

    printed = gpu_check(*run, "--seconds", "8", status=1, DOUBLE_FAULT="a hang", **there)
    assert (
        "WRONG  a matmul with a bias and a residual\n       variant 0: it took over 8 s" in printed
    )
    assert "right  one kernel" in printed

    printed = gpu_check(
        *run, "--retry", "--seconds", "120", DOUBLE_FAULT="TF32 if grouped", **there
    )
    assert "12 of 12 are right" in printed  # The case that sees this fault was not run again.
    assert "at best" in printed
