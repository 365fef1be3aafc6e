"""Compile each benchmark model with an empty database, and race its plan against ONNX Runtime.

Each is timed in a process of its own, and the plan from outside: the wall time of many runs, less
that of one.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from race import MAX_NORM_ERROR, MAX_PEAK_ERROR, distance
from run_peer import megabytes
from speedups import HERE, named_or_whole, read_arguments, run_and_watch

ROUNDS = 5
SECONDS_A_ROUND = 1
HEADER = """\
| Model | ONNX Runtime, ms | Plan | Error | Share of peak | File, MB | \
Memory, MB | ONNX Runtime's |
|---|--:|--:|--:|--:|--:|--:|--:|"""


def compile_plan(binary: Path, model: Path, plan: Path, *options: object) -> dict[str, Any]:
    """Returns the report. Plans in one folder share a database."""
    report = plan.with_suffix(".json")
    common = ["--cache", plan.parent, "--report", report, "--quiet"]
    run_and_watch([*map(str, [binary, "compile", model, plan, *common, *options])])
    return dict(json.loads(report.read_text()))


def run_peer(name: str, model: Path, folder: Path, threads: int) -> dict[str, float]:
    """The median `seconds` of a run, those of the `load`, and the `megabytes` that both add.

    They are NaN for a runtime that fails.
    """
    arguments = [HERE / "run_peer.py", name, model, folder, threads, SECONDS_A_ROUND]
    if subprocess.call([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) != 0:
        return dict.fromkeys(["seconds", "load", "megabytes"], np.nan)
    return dict(json.loads((folder / "result.json").read_text()))


def peak_megabytes(command: list[str]) -> float:
    """What the system reports for a child counts its parent's memory too, so this watches it."""
    peak = 0.0
    with subprocess.Popen(command) as child:
        while child.poll() is None:
            with contextlib.suppress(StopIteration):  # It has just ended.
                peak = megabytes("VmHWM", str(child.pid))
            time.sleep(0.01)
    return peak


def race(binary: Path, model: Path, folder: Path, threads: int, peak: float) -> tuple[float, bool]:
    """Prints a row. Returns the plan's speedup, and whether it agrees."""
    plan = folder / "model.plan"
    report = compile_plan(binary, model, plan, "--threads", threads)
    runner = [binary.with_name("tensormend-run"), plan, "--quiet", "--input", f"x={folder}/x.npy"]

    def repeat(runs: int) -> list[str]:
        return [*map(str, runner), "--repeat", str(runs)]

    rounds = []
    for _ in range(ROUNDS):
        baseline = run_peer("onnxruntime", model, folder, threads)
        runs = max(5, round(2 * SECONDS_A_ROUND / baseline["seconds"]))
        own = (run_and_watch(repeat(1 + runs))[0] - run_and_watch(repeat(1))[0]) / runs
        rounds.append([baseline["seconds"], own])
    memory = peak_megabytes([*repeat(runs), "--output-dir", f"{folder}/outputs"])
    actual = [np.load(path) for path in (folder / "outputs").iterdir()]
    errors = [distance(actual, [np.load(folder / "y.npy")], order) for order in (2, np.inf)]
    agree = errors[0] <= MAX_NORM_ERROR and errors[1] <= MAX_PEAK_ERROR

    times = np.array(rounds)
    speedup = float(np.median(times[:, 0] / times[:, 1]))
    rate = 2 * report["plan"]["multiply_adds"] / np.median(times[:, 1])
    cells = [
        model.stem,
        f"{1e3 * np.median(times[:, 0]):.1f}",
        f"{speedup:.2f}x",
        f"{errors[0]:.0e}" if agree else f"DIFFERS by {errors[0]:.0e}",
        f"{rate / peak:.0%}",
        *(f"{figure:.0f}" for figure in [plan.stat().st_size / 1e6, memory, baseline["megabytes"]]),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return speedup, agree


def main() -> int:
    arguments = read_arguments(__doc__, [])
    measure_peak = [arguments.binary.with_name("tensormend-peak"), str(arguments.threads)]
    peak = float(subprocess.check_output(measure_peak))
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s.\n\n{HEADER}")
    results = []
    for model in named_or_whole(arguments):
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            results.append(race(arguments.binary, model, Path(folder), arguments.threads, peak))
    plans, agree = zip(*results, strict=True)
    print(f"| Geometric mean | | {statistics.geometric_mean(plans):.2f}x | | | | | |")
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
