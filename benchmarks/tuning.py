"""Measure the kernel tuner: its matmuls against oneDNN and MetaSchedule, and its strategies."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from speedups import HERE

# Batch, rows, depth and columns.
BERT = [(1, 128, 768, 768), (1, 128, 768, 3072), (1, 128, 3072, 768), (12, 128, 64, 128)]
TOOM_COOK = [(36, 196, 64, 64), (36, 49, 128, 128), (36, 49, 256, 256), (16, 49, 256, 256)]
MODELS = ["resnet50", "mobilenetv2", "bert"]
STRATEGIES = ["random", "one-model", "families"]

Curve = dict[str, list[float]]


def ask(*command: object) -> Any:
    return json.loads(subprocess.check_output([*map(str, command)]).splitlines()[-1])


def matmuls(tool: Path, trials: int, with_tvm: bool) -> None:
    peer = " MetaSchedule, GFLOP/s |" if with_tvm else ""
    print(f"| Batch, rows, depth, columns | Default | Tuned | Tuned, GFLOP/s |{peer}")
    print(f"|---|--:|--:|--:|{'--:|' * with_tvm}")
    for shape in [*BERT[:2], TOOM_COOK[2]] if with_tvm else BERT + TOOM_COOK:
        own = ask(tool, "matmul", *shape, trials)
        cells = [f"{own['default']:.2f}x", f"{own['tuned']:.2f}x", f"{own['gflops']:.0f}"]
        if with_tvm:
            cells.append(f"{ask(sys.executable, HERE / 'run_tvm.py', *shape, trials):.0f}")
        print(f"| {', '.join(map(str, shape))} | {' | '.join(cells)} |", flush=True)


def mean_curve(curves: list[Curve], kind: str, budget: int) -> list[float]:
    """The mean over the seeds after each number of measurements, from 1 on."""

    def after(curve: Curve, count: int) -> float:
        rounds = int(np.searchsorted(curve["measurements"], count, side="right"))
        return curve[kind][max(rounds - 1, 0)]

    return [float(np.mean([after(c, count) for c in curves])) for count in range(1, budget + 1)]


def strategies(tool: Path, arguments: argparse.Namespace) -> None:
    budget = arguments.measurements
    names = arguments.names or MODELS
    export = [sys.executable, HERE / "suite.py", arguments.models, *names]
    subprocess.run(export, stdout=subprocess.DEVNULL, check=True)
    figure = Figure(figsize=(4 * len(names), 6), layout="constrained")
    plots = figure.subplots(2, len(names), squeeze=False, sharex=True)
    print(f"| Model | Time of | {' | '.join(STRATEGIES)} | Families match one model after |")
    print(f"|---|---|{'--:|' * 4}")
    for column, name in enumerate(names):
        runs: dict[str, list[Curve]] = {strategy: [] for strategy in STRATEGIES}
        with tempfile.TemporaryDirectory() as objects:
            for seed in range(1, arguments.seeds + 1):
                for strategy in STRATEGIES:
                    model = arguments.models / f"{name}.onnx"
                    runs[strategy].append(
                        ask(tool, "curve", model, strategy, seed, budget, objects)
                    )
        for row, kind in enumerate(["searched", "tuned"]):
            means = {strategy: mean_curve(runs[strategy], kind, budget) for strategy in STRATEGIES}
            for strategy, mean in means.items():
                plots[row, column].plot(range(1, budget + 1), mean, label=strategy)
            plots[row, column].set(title=f"{name}, {kind}", ylabel="time over the default's")
            goal = means["one-model"][-1]
            match = next((i + 1 for i, t in enumerate(means["families"]) if t <= goal), "never")
            cells = [name, kind, *(f"{mean[-1]:.3f}" for mean in means.values()), match]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
        plots[1, column].set(xlabel="measurements")
    plots[0, 0].legend()
    figure.savefig(arguments.plot, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["matmuls", "metaschedule", "strategies"])
    parser.add_argument("names", nargs="*", help=f"for strategies; default: {' '.join(MODELS)}")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where the exports are kept")
    parser.add_argument("--trials", type=int, default=64, help="for each matmul")
    parser.add_argument("--measurements", type=int, default=240, help="for each model")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("tuning.svg"))
    arguments = parser.parse_args()
    tool = arguments.binary.with_name("tensormend-tuning")
    if arguments.part == "strategies":
        strategies(tool, arguments)
    else:
        matmuls(tool, arguments.trials, arguments.part == "metaschedule")


if __name__ == "__main__":
    main()
