"""Check that two ONNX models agree, then time them in turns on stock ONNX Runtime.

Needs onnxruntime and numpy. Prints one JSON object. Exits 1 if the outputs differ or the speedup
is under --at-least.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

MAX_NORM_ERROR = 1e-4  # |candidate - original| / |original|, in the 2-norm
MAX_PEAK_ERROR = 1e-3  # the same in the maximum norm, which catches a wrong border
MIN_SENSITIVITY = 1e-2  # an output that hardly follows its input proves nothing

Feed = dict[str, np.ndarray]
Shapes = dict[str, list[int]]


def load(path: str, threads: int, library: str | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    if library:
        options.register_custom_ops_library(str(Path(library).resolve()))
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # An idle thread pool that spins would steal cores from the model being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def random_feed(model: ort.InferenceSession, seed: int, shapes: Shapes | None = None) -> Feed:
    rng = np.random.default_rng(seed)
    feed = {}
    for tensor in model.get_inputs():
        shape = (shapes or {}).get(tensor.name, tensor.shape)
        if not all(isinstance(extent, int) for extent in shape):
            sys.exit(f"input {tensor.name} has the dynamic shape {shape}: give --input-shape")
        if tensor.type == "tensor(int64)":
            feed[tensor.name] = rng.integers(0, 1000, shape)
        else:
            # An offset for each channel survives global pooling, which averages noise away.
            offset = rng.standard_normal([*shape[:2], *[1] * (len(shape) - 2)], np.float32)
            feed[tensor.name] = rng.standard_normal(shape, np.float32) + offset
    return feed


def parse_shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition(":")
    return name, [int(extent) for extent in extents.split(",")]


def distance(actual: list[np.ndarray], expected: list[np.ndarray], order: float) -> float:
    """The largest relative error of any output: infinite for a wrong shape or a NaN."""
    if [a.shape for a in actual] != [e.shape for e in expected]:
        return float("inf")
    errors = [
        np.linalg.norm((a - e).ravel(), order) / np.linalg.norm(e.ravel(), order)
        for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def race(models: list[ort.InferenceSession], feed: Feed, seconds: float) -> np.ndarray:
    """Seconds per run: a row for each round, a column for each model."""
    rounds: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while len(rounds) < 15 or time.monotonic() < deadline:
        times = []
        for model in models:
            model.run(None, feed)  # refills the caches that the other model emptied
            start = time.perf_counter()
            model.run(None, feed)
            times.append(time.perf_counter() - start)
        rounds.append(times)
    return np.array(rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original")
    parser.add_argument("candidate")
    parser.add_argument("--library", help="the candidate's kernels")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--at-least", type=float, default=0)
    parser.add_argument("--input-shape", type=parse_shape, action="append", default=[])
    args = parser.parse_args()

    original = load(args.original, args.threads)
    candidate = load(args.candidate, args.threads, args.library)
    feeds = [random_feed(original, seed, dict(args.input_shape)) for seed in (1, 2)]
    expected = [original.run(None, feed) for feed in feeds]
    actual = [candidate.run(None, feed) for feed in feeds]
    norm_error = max(distance(a, e, 2) for a, e in zip(actual, expected, strict=True))
    peak_error = max(distance(a, e, np.inf) for a, e in zip(actual, expected, strict=True))
    sensitivity = distance(expected[0], expected[1], 2)
    agree = norm_error <= MAX_NORM_ERROR and peak_error <= MAX_PEAK_ERROR

    times = race([original, candidate], feeds[0], args.seconds)
    low, speedup, high = np.percentile(times[:, 0] / times[:, 1], [25, 50, 75])
    result = {
        "speedup": round(speedup, 3),
        "quartiles": [round(low, 3), round(high, 3)],
        "ms": (np.median(times, axis=0) * 1e3).round(2).tolist(),
        "agree": agree,
        "errors": [float(f"{norm_error:.1e}"), float(f"{peak_error:.1e}")],
        "sensitivity": float(f"{sensitivity:.1e}"),
        "onnxruntime": ort.__version__,
    }
    print(json.dumps(result))
    if sensitivity < MIN_SENSITIVITY:
        print("warning: the output hardly depends on the input", file=sys.stderr)
    return 0 if agree and speedup >= args.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
