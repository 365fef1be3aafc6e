"""Compiled models without Tensormend, on the oldest and newest ONNX Runtime."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import BINARY, install_packages
from onnx.reference import ReferenceEvaluator

from models import normal, parse, upsampler

HERE = Path(__file__).parent
ENVIRONMENT = Path(sys.prefix)
TOOLS = ENVIRONMENT / "bin/x86_64-conda-linux-gnu-"
# Fusion gains so much here that no noise gives the model back to ONNX Runtime.
STEPS = " ".join(f"t{i + 1} = {('Abs', 'Neg')[i % 2]}(t{i})" for i in range(60))
OTHER = parse(
    f"g (int64[400] x) => (float[400, 256] t60) {{ t0 = Gather(table, x) {STEPS} }}",
    table=(50, 256),
)
OTHER.ir_version = 7
TURN = parse(f"g (float[300, 300] x) => (float[300, 300] t60) {{ t0 = Transpose(x) {STEPS} }}")
TURN.ir_version = 8
DYNAMIC = parse(
    f"""g (float[n, length, 256] x) => (float[n, length, 256] t60) {{
        m = Mul(x, w) t0 = Softmax<axis = 1>(m) {STEPS}
    }}""",
    w=(256,),
)
DYNAMIC.ir_version = 8


def call(*command, folder, **variables):
    variables["ORT_DISABLE_TELEMETRY"] = "1"
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has compiled models, with inputs and the originals' outputs."""
    folder, cache = tmp_path_factory.mktemp("deployed"), tmp_path_factory.mktemp("cache")
    options = ["--cache", cache, "--threads", "1", "--skip", "toom-cook"]
    models = {"fast": upsampler(24), "other": OTHER, "turn": TURN, "dynamic": DYNAMIC}
    onnx.save(DYNAMIC, folder / "original.onnx")
    for name, model in models.items():
        onnx.save(model, cache / "in.onnx")
        call(BINARY, "compile", cache / "in.onnx", f"{name}.onnx", *options, folder=folder)
    assert onnx.load(folder / "dynamic.onnx").functions
    x = normal(1, 32, 24, 24)
    feeds = {"": x, "next_": x[:, ::-1].copy(), "nan_": x.copy(), "other_": np.arange(400) % 50}
    feeds["nan_"][0, 3, 5, 7] = np.nan
    data = {}
    for case, x in feeds.items():
        model = ReferenceEvaluator(OTHER if case == "other_" else upsampler(24))
        data |= {f"{case}x": x, f"{case}y": model.run(None, {"x": x})[0]}
    np.savez(folder / "data.npz", **data)
    for name in "xy":
        data[name].tofile(folder / f"{name}.bin")
    return folder


@pytest.mark.parametrize("packages", ["onnxruntime==1.17.0 numpy<2", "onnxruntime numpy"])
def test_from_python(folder, packages, tmp_path):
    install_packages(tmp_path, *packages.split())
    # It sees the standard library and those packages.
    printed = call(sys.executable, "-S", HERE / "caller.py", folder=folder, PYTHONPATH=tmp_path)
    assert (tmp_path / f"onnxruntime-{printed.strip()}.dist-info").exists()


# Before 1.19 a wheel has no library for C.
@pytest.mark.parametrize("package", ["onnxruntime==1.19.0", "onnxruntime"])
def test_from_c_with_8_callers_and_200_loads(folder, package, tmp_path):
    install_packages(tmp_path, package)
    headers = ENVIRONMENT / "include/onnxruntime/core/session"
    call(f"{TOOLS}gcc", "-I", headers, HERE / "caller.c", "-o", "caller", folder=tmp_path)
    library = next(tmp_path.glob("onnxruntime/capi/libonnxruntime.so*"))
    printed = call(tmp_path / "caller", library, folder=folder)
    heap, mapped = map(int, printed.split())
    # The smallest block of malloc has 32 bytes, and the smallest mapping a page.
    assert heap < 200 * 32
    assert mapped < 200 * 4096


def test_the_library_needs_only_libc_and_tells_nothing_of_this_machine(folder):
    dynamic = call(f"{TOOLS}readelf", "--dynamic", "fast.so", folder=folder)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libc.so.6", "libm.so.6"}
    symbols = call(f"{TOOLS}nm", "--dynamic", "fast.so", folder=folder)
    assert re.findall(r" T (\w+)", symbols) == ["RegisterCustomOps"]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 17
    assert bytes(ENVIRONMENT) not in (folder / "fast.so").read_bytes()


def test_node_runs_the_model_through_its_functions(folder, tmp_path):
    """Its binding has no way to register a library."""
    install = ["npm", "install", "--fetch-retries=0", "--ignore-scripts", "onnxruntime-node"]
    if not shutil.which("npm") or subprocess.run(install, cwd=tmp_path).returncode != 0:
        pytest.skip("npm cannot install onnxruntime-node")
    script = """
        const ort = require("onnxruntime-node"), fs = require("fs");
        const x = new Float32Array(new Uint8Array(fs.readFileSync("x.bin")).buffer);
        ort.InferenceSession.create("fast.onnx")
          .then((session) => session.run({ x: new ort.Tensor(x, [1, 32, 24, 24]) }))
          .then(({ y }) => console.log(y.data.join(" ")));
    """
    modules = tmp_path / "node_modules"
    printed = call(shutil.which("node"), "-e", script, folder=folder, NODE_PATH=modules)
    expected = np.fromfile(folder / "y.bin", np.float32)
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-4)
