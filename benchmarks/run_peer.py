"""Time a model on ONNX Runtime, OpenVINO or MNN, in float32. Writes FOLDER/result.json.

Usage: run_peer.py RUNTIME MODEL FOLDER THREADS SECONDS

ONNX Runtime goes first: it writes the input to FOLDER/x.npy, and its output to FOLDER/y.npy. A
runtime that gives another output gets no time. The runtime `library` is ONNX Runtime with
FOLDER/fast.onnx and FOLDER/fast.so.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from race import MAX_NORM_ERROR, distance, load, random_feed

Run = Callable[[], np.ndarray]


def on_onnxruntime(model: str, folder: Path, threads: int, library: str | None = None) -> Run:
    session = load(model, threads, library)
    feed = random_feed(session, 1)
    np.save(folder / "x.npy", feed["x"])
    return lambda: session.run(None, feed)[0]


def on_library(_: str, folder: Path, threads: int) -> Run:
    return on_onnxruntime(str(folder / "fast.onnx"), folder, threads, str(folder / "fast.so"))


def on_openvino(model: str, folder: Path, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    x = np.load(folder / "x.npy")
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def on_mnn(model: str, folder: Path, threads: int) -> Run:
    import MNN

    converted = folder / "model.mnn"
    if not converted.exists():
        # The command `mnnconvert` reports each use to its makers. The function beneath it does not.
        script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        arguments = ["-f", "ONNX", "--modelFile", model, "--MNNModel", converted]
        subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True)
    settings = {"backend": "CPU", "precision": "high", "numThread": threads}
    runtime = MNN.nn.create_runtime_manager((settings,))
    module = MNN.nn.load_module_from_file(str(converted), [], [], runtime_manager=runtime)
    x = np.load(folder / "x.npy")
    x, kind = (x, MNN.expr.float) if x.dtype == np.float32 else (x.astype(np.int32), MNN.expr.int)
    data = MNN.expr.const(x, x.shape, MNN.expr.NCHW, kind)
    outputs: list[Any] = []  # An array lives only as long as the variable that it was read from.

    def run() -> np.ndarray:
        outputs[:] = [MNN.expr.convert(module.forward([data])[0], MNN.expr.NCHW)]
        return np.asarray(outputs[0].read())

    return run


LOADERS: dict[str, Callable[[str, Path, int], Run]] = {
    "onnxruntime": on_onnxruntime,
    "library": on_library,
    "openvino": on_openvino,
    "mnn": on_mnn,
}


def megabytes(field: str, process: str = "self") -> float:
    lines = Path("/proc", process, "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def main() -> None:
    runtime, model, folder, threads, seconds = sys.argv[1:]
    before = megabytes("VmRSS")
    start = time.perf_counter()
    run = LOADERS[runtime](model, Path(folder), int(threads))
    loaded = time.perf_counter() - start
    output = run()
    if runtime == "onnxruntime":
        np.save(Path(folder, "y.npy"), output)
    agrees = distance([output], [np.load(Path(folder, "y.npy"))], 2) <= MAX_NORM_ERROR
    times: list[float] = []
    while len(times) < 3 or sum(times) < float(seconds):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    result = {
        "seconds": statistics.median(times) if agrees else np.nan,
        "load": loaded,
        "megabytes": megabytes("VmHWM") - before,
    }
    Path(folder, "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
