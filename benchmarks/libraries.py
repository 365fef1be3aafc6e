"""Compile each benchmark model to a kernel library, and race it on stock ONNX Runtime.

Each model starts with an empty database. OpenVINO and MNN are timed beside it, in float32.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from plans import compile_plan, run_peer
from speedups import judge, named_or_whole, read_arguments

ROUNDS = 3
PEERS = ["onnxruntime", "library", "openvino", "mnn"]
SPEED = """\
| Model | ONNX Runtime, ms | Library | Error | At 1 thread | At {} | Without it | OpenVINO | MNN |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""
COSTS = """\
| Model | Compile, s | File | Library, MB | Load, s | Original's | Memory, MB | Original's | \
Weights' growth |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def measure(binary: Path, model: Path, folder: Path, threads: int) -> tuple[list[float], str, bool]:
    """Prints a row of speeds. Returns its speedups, a row of costs, and whether all agree."""
    fast, library = folder / "fast.onnx", folder / "fast.so"
    report = compile_plan(binary, model, fast, "--threads", threads)
    races = [judge(model, fast, n, "--library", library) for n in (threads, 1, 2 * threads)]
    races.append(judge(model, fast, threads))
    rounds = [[run_peer(peer, model, folder, threads) for peer in PEERS] for _ in range(ROUNDS)]
    seconds, load, memory = (
        np.array([[run[field] for run in runs] for runs in rounds])
        for field in ("seconds", "load", "megabytes")
    )
    peers = np.median(seconds[:, :1] / seconds[:, 2:], axis=0)
    speedups = [*(race["speedup"] for race in races), *peers]
    cells = [f"{speedup:.2f}x" if np.isfinite(speedup) else "fails" for speedup in speedups]
    agree = all(race["agree"] for race in races)
    error = f"{races[0]['errors'][0]:.0e}" if agree else "DIFFERS"
    print(row(model.stem, f"{races[0]['ms'][0]:.1f}", cells[0], error, *cells[1:]), flush=True)
    costs = row(
        model.stem,
        f"{report['seconds']:.0f}",
        f"{fast.stat().st_size / model.stat().st_size:.3f}x",
        f"{library.stat().st_size / 1e6:.2f}",
        *(f"{np.median(load[:, side]):.2f}" for side in (1, 0)),
        *(f"{np.median(memory[:, side]):.0f}" for side in (1, 0)),
        f"{max(report['plan']['weight_bytes'] - report['bytes_after'], 0) / 1e6:.0f}",
    )
    return speedups, costs, agree


def main() -> int:
    arguments = read_arguments(__doc__, [])
    print(SPEED.format(2 * arguments.threads))
    results = []
    for model in named_or_whole(arguments):
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            results.append(measure(arguments.binary, model, Path(folder), arguments.threads))
    speedups, costs, agree = zip(*results, strict=True)
    columns = [column[np.isfinite(column)] for column in np.array(speedups).T]
    means = [f"{statistics.geometric_mean(each):.2f}x" if each.size else "" for each in columns]
    print(row("Geometric mean", "", means[0], "", *means[1:]), "", COSTS, *costs, sep="\n")
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
