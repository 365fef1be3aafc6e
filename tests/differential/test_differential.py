"""The differential fuzzer, with fixed seeds, on the latest ONNX Runtime."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, install_packages

HERE = Path(__file__).parent
PROGRAM = Path(BINARY).with_name("tensormend-forced-compile")
# Each fault is a sed script for the generated C, with the operators whose recipes should find it.
FAULTS = {
    "rounded reciprocal": (r"s|return a / b;|return a * (1 / b);|", "Div"),
    "contracted product": (r"/.+v.(product)/d", "Sub"),
    "undetected outlier": (r"s|splat(524288[.0]*f)|splat(1e38f)|", "Conv"),
    "flushed exponential": (r"s|= Exp(|= FlushingExp(|", "Exp"),
}


@pytest.fixture(scope="module")
def run_python(tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    install_packages(packages, "onnxruntime")
    return lambda *arguments: subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=HERE,
        env={"PYTHONPATH": str(packages)},
        capture_output=True,
        text=True,
    )


def test_each_operator_with_a_kernel_has_a_recipe(run_python):
    generated = run_python("-c", "import fuzzer; print(*(name for name, _ in fuzzer.RECIPES))")
    with_kernels = subprocess.check_output([PROGRAM], text=True)
    # Upsample is the name of Resize before opset 10.
    assert set(with_kernels.split()) - set(generated.stdout.split()) == {"Upsample"}


def test_seeded_graphs_match_onnx_runtime(run_python, tmp_path):
    done = run_python("fuzzer.py", PROGRAM, "--count", 24, "--output-directory", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    totals = json.loads(done.stdout.partition(": ")[2])
    assert totals["kernels"] > 24
    assert totals["rewrites"] > 0


def test_a_mutant_for_all_sizes_can_start_in_an_earlier_region(run_python, tmp_path):
    # This seed gives BatchNormalization and Conv with a dynamic batch, and one mutant of both.
    done = run_python(
        "fuzzer.py", PROGRAM, "--seed", 2543, "--count", 1, "--output-directory", tmp_path
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.partition(": ")[2])["rewrites"] > 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_shrunk(run_python, tmp_path, fault):
    script, op_type = FAULTS[fault]
    compiler = tmp_path / "cc"
    compiler.write_text(f"""#!/bin/sh
        for file; do case $file in */kernel.c) /bin/sed -i '{script}' "$file";; esac; done
        exec {sys.prefix}/bin/x86_64-conda-linux-gnu-gcc "$@"\n""")
    compiler.chmod(0o755)
    options = ["--operators", op_type, "--compiler", compiler, "--output-directory", tmp_path]
    done = run_python("fuzzer.py", PROGRAM, "--count", 20, *options)
    assert done.returncode == 1, done.stdout + done.stderr
    directory, op_types, _ = done.stdout.split(": ", 2)
    assert op_type in op_types.split()
    assert len(op_types.split()) <= 3
    assert (Path(directory) / "failing.npz").exists()
