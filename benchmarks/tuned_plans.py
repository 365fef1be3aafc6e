"""Compile each benchmark model without and with --tune 600, and race the tuned plan.

It meets ONNX Runtime in race_plan.py, and the untuned plan in short turns of tensormend-run. The
untuned plan comes from an empty database, and the tuned one goes on from there.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from plans import compile_plan
from race import load, random_feed
from speedups import HERE, named_or_whole, read_arguments

SECONDS_TO_TUNE = 600
TURNS = 21
MS_A_TURN = 300
HEADER = """\
| Model | ONNX Runtime, ms | Tuned plan | Error | Over the untuned plan | Its quartiles | \
Measurements | Failed | Tuned launches |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def ratios_in_turns(runner: Path, plans: list[Path], feed: Path, ms: float) -> list[float]:
    """The first plan's time over the second's. `ms` is about what a run takes."""

    def time_of(plan: Path) -> float:
        runs = 1 + max(2, round(MS_A_TURN / ms))
        command = [runner, plan, "--input", f"x={feed}", "--repeat", runs]
        printed = subprocess.check_output([*map(str, command)], text=True)
        return float(printed.splitlines()[-1].split()[0])

    ratios = []
    for turn in range(TURNS):
        times = {plan: time_of(plan) for plan in (plans if turn % 2 else reversed(plans))}
        ratios.append(times[plans[0]] / times[plans[1]])
    return ratios


def measure(
    binary: Path, model: Path, folder: Path, threads: int, seconds: int
) -> tuple[float, float, bool]:
    """Prints a row. Returns the speedups over both rivals, and whether the tuned plan agrees."""
    untuned, tuned, feed = (folder / name for name in ["untuned.plan", "tuned.plan", "x.npy"])
    runner = binary.with_name("tensormend-run")
    compile_plan(binary, model, untuned, "--threads", threads)
    report = compile_plan(binary, model, tuned, "--threads", threads, "--tune", seconds)

    judge = [HERE / "race_plan.py", model, tuned, "--runner", runner, "--threads", threads]
    judged = subprocess.run([sys.executable, *map(str, judge)], stdout=subprocess.PIPE, check=False)
    race = json.loads(judged.stdout)
    np.save(feed, random_feed(load(str(model), threads), 1)["x"])
    ratios = ratios_in_turns(runner, [untuned, tuned], feed, race["ms"][1])
    low, gain, high = statistics.quantiles(ratios)

    error = f"{race['errors'][0]:.0e}"
    cells = [
        model.stem,
        f"{race['ms'][0]:.1f}",
        f"{race['speedup']:.2f}x",
        error if race["agree"] else f"DIFFERS by {error}",
        f"{gain:.2f}x",
        f"{low:.2f} to {high:.2f}",
        *(str(report["plan"]["tuning"][key]) for key in ["measurements", "failures", "kernels"]),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return race["speedup"], gain, race["agree"]


def main() -> int:
    arguments = read_arguments(__doc__, [], seconds=SECONDS_TO_TUNE)
    print(HEADER)
    results = []
    for model in named_or_whole(arguments):
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            options = arguments.threads, arguments.seconds
            results.append(measure(arguments.binary, model, Path(folder), *options))
    speedups, gains, agree = zip(*results, strict=True)
    speedup, gain = map(statistics.geometric_mean, (speedups, gains))
    print(f"| Geometric mean | | {speedup:.2f}x | | {gain:.2f}x | | | | |")
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
