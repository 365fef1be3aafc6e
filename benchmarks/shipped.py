"""Race compiled models, at each of their feeds, against OpenVINO and ONNX Runtime's own optimizer.

A model is a file with its feeds beside it, as MODEL.0.npz, MODEL.1.npz and so on. It is compiled
once, for the first. The default is the text and speech models of real_models.py.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from race import Feed, distance, load, race

THREADS = 2
# The optimizer's model types, by a part of a model's name. It takes any other for a BERT.
MODEL_TYPES = {"gpt": "gpt2", "whisper": "bart"}
PRODUCTS = ("Conv", "Gemm", "MatMul", "MatMulInteger")


class OpenVino:
    """In float32, but for what the model itself quantizes."""

    def __init__(self, model: Path) -> None:
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
        self.request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def run(self, _: None, feed: Feed) -> list[np.ndarray]:
        return list(self.request.infer(feed, share_inputs=True, share_outputs=True).values())


def after_optimizer(model: Path, folder: Path) -> ort.InferenceSession:
    from onnxruntime.transformers.optimizer import optimize_model

    kind = next((kind for part, kind in MODEL_TYPES.items() if part in model.stem), "bert")
    optimize_model(str(model), kind, opt_level=0).save_model_to_file(str(folder / "fused.onnx"))
    return load(str(folder / "fused.onnx"), THREADS)


def work_of(model: Path, feed: Feed, folder: Path) -> tuple[int, int]:
    """The multiplications of the original, and the bytes of its products' weights."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = ort.InferenceSession(model, options)
    session.run(None, feed)
    multiplications = weights = 0
    for event in json.loads(Path(session.end_profiling()).read_text()):
        node = event["args"]
        if node.get("op_name") in PRODUCTS:
            shapes = node["input_type_shape"][:2] + node["output_type_shape"]
            data, kernel, result = (next(iter(entry.values())) for entry in shapes)
            terms = math.prod(kernel[1:]) if node["op_name"] == "Conv" else data[-1]
            multiplications += terms * math.prod(result)
            weights += int(node["parameter_size"])
    return multiplications, weights


def bytes_per_second() -> float:
    blocks = [np.ones(1 << 26, np.int32) for _ in range(THREADS)]
    times = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(np.max, blocks))
            times.append(time.perf_counter() - start)
    return THREADS * blocks[0].nbytes / min(times)


def default_models(folder: Path) -> list[Path]:
    from real_models import subjects

    folder.mkdir(parents=True, exist_ok=True)
    for name in (names := ["minilm", "whisper-script", "distilgpt2-script"]):
        subject, path = subjects()[name], folder / f"{name}.onnx"
        if (found := subject.fetch(path)) != path:
            path.write_bytes(found.read_bytes())
        for i, sizes in enumerate(subject.sizes):
            feed: dict[str, Any] = subject.feed(*sizes)
            np.savez(path.with_suffix(f".{i}.npz"), **feed)
    return [folder / f"{name}.onnx" for name in names]


def print_rows(binary: Path, model: Path, folder: Path, peak: float, bandwidth: float) -> None:
    files = sorted(model.parent.glob(f"{model.stem}.[0-9].npz"))
    fast, report = folder / "fast.onnx", folder / "report.json"
    options = [f"--threads={THREADS}", f"--input={files[0]}", f"--report={report}", "--quiet"]
    subprocess.run([binary, "compile", model, fast, f"--cache={folder}", *options], check=True)
    code = json.loads(report.read_text())["library"]["architectures"][:1]
    runners = [
        load(str(model), THREADS),
        load(str(fast), THREADS, str(fast.with_suffix(".so"))),
        OpenVino(model),
        after_optimizer(model, folder),
    ]
    for file in files:
        feed = dict(np.load(file))
        error = distance(runners[1].run(None, feed), runners[0].run(None, feed), 2)
        times = race(runners, feed, 2)
        original, own = np.median(times[:, :2], axis=0)
        multiplications, weights = work_of(model, feed, folder)
        cells = [
            model.stem,
            "x".join(map(str, next(iter(feed.values())).shape)),
            f"{1e3 * original:.1f}",
            *(f"{speedup:.2f}x" for speedup in np.median(times[:, :1] / times[:, 1:], axis=0)),
            f"{multiplications / own / peak:.0%}",
            f"{weights / own / bandwidth:.0%}",
            f"{error:.0e}",
            *code,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where the exports are kept")
    arguments = parser.parse_args()
    models = arguments.files or default_models(arguments.models / "real")
    flops = subprocess.check_output([arguments.binary.with_name("tensormend-peak"), str(THREADS)])
    peak = float(flops) / 2
    bandwidth = bytes_per_second()
    print(f"Peak {peak / 1e9:.0f} G multiply-adds/s, memory {bandwidth / 1e9:.0f} GB/s\n")
    print(
        "| Model | First input | Original, ms | Tensormend | OpenVINO | ONNX Runtime's optimizer "
        "| Of the peak | Of the bandwidth | Error | Instructions |\n|---|---" + "|--:" * 7 + "|---|"
    )
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            print_rows(arguments.binary, model, Path(folder), peak, bandwidth)
    return 0


if __name__ == "__main__":
    sys.exit(main())
