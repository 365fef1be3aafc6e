import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it as it is loaded.

ROOT = Path(__file__).parents[1]
BINARY = os.environ.get("TENSORMEND", ROOT / "build/bin/tensormend")
RUNNER = Path(BINARY).with_name("tensormend-run")

# scripts/test-package runs these, where the wheel is installed.
collect_ignore = [] if find_spec("tensormend") else ["python"]


def install_packages(directory, *packages):
    options = ["--quiet", "--no-deps", "--no-compile", "--disable-pip-version-check", "--target"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, directory, *packages], check=True
    )


@pytest.fixture
def tensormend(tmp_path, tmp_path_factory):
    """Runs the binary in the test's own folder, with nothing activated and an empty database."""
    environment = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}

    def run(*arguments, status=0, program=BINARY, variables=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [program, *map(str, arguments)]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | (variables or {}),
            text=True,
            check=False,
            **options,
        )
        assert status in (None, result.returncode), f"{result.stdout}{result.stderr}"
        return result

    return run


@pytest.fixture
def optimize(tensormend, tmp_path):
    """Optimizes a model, and returns the result, the report and the summary."""

    def run(model, *options):
        onnx.save(model, tmp_path / "in.onnx")
        summary = tensormend("optimize", "in.onnx", "out.onnx", "--report", "r.json", *options)
        report = json.loads((tmp_path / "r.json").read_text())
        return onnx.load(tmp_path / "out.onnx"), report, summary.stdout

    return run


@pytest.fixture
def compile_library(tensormend, tmp_path):
    """Compiles a model to fast.onnx and fast.so. Returns the report, the summary and the model."""

    def run(model, *options, seconds=8):
        onnx.save(model, tmp_path / "in.onnx")
        quick = ["--time-limit", seconds, "--threads", 1]
        done = tensormend("compile", "in.onnx", "fast.onnx", "--report", "r.json", *quick, *options)
        report = json.loads((tmp_path / "r.json").read_text())
        return report, done.stdout, onnx.load(tmp_path / "fast.onnx")

    return run


@pytest.fixture
def run_library(tensormend, tmp_path):
    """Runs fast.onnx with its library, and leaves the outputs in the folder out."""

    def run(feed):
        command = ["run", "fast.onnx", "--library", "fast.so", "--output-dir", "out"]
        for name, array in feed.items():
            np.save(tmp_path / f"{name}.npy", array)
            command += ["--input", f"{name}={name}.npy"]
        tensormend(*command)
        return tmp_path

    return run


@pytest.fixture
def compare(tensormend, tmp_path):
    """Saves two models or texts, and returns what a command prints about them."""

    def run(a, b, status, command="verify", *options):
        names = []
        for name, program in [("a", a), ("b", b)]:
            is_text = isinstance(program, str)
            names.append(f"{name}.mltp" if is_text else f"{name}.onnx")
            content = program.encode() if is_text else program.SerializeToString()
            (tmp_path / names[-1]).write_bytes(content)
        return tensormend(command, *names, *options, status=status).stdout

    return run
