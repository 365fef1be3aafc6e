"""Optimize each benchmark model with an empty database, and race the result on stock ONNX Runtime.

Each step is a process of its own, so that none disturbs the timing or the memory of another.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
HEADER = """\
| Model | Before, ms | After, ms | Speedup | Error | Size, MB | Memory, MB |
|---|--:|--:|--:|--:|--:|--:|"""


@dataclass
class Result:
    model: Path
    ms: list[float]
    speedup: float
    error: float
    agree: bool
    megabytes: list[float]
    memory: float

    def row(self) -> str:
        error = f"{self.error:.0e}" if self.error else "0"
        cells = [
            self.model.stem,
            *(f"{ms:.1f}" for ms in self.ms),
            f"{self.speedup:.2f}x",
            error if self.agree else f"DIFFERS by {error}",
            "{:.0f} to {:.0f}".format(*self.megabytes),
            f"{self.memory:.0f}",
        ]
        return f"| {' | '.join(cells)} |"


def run_and_watch(command: list[str]) -> tuple[float, float]:
    """The seconds that a command took, and its peak memory in megabytes."""
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def judge(model: Path, candidate: Path, threads: int, *options: object) -> dict[str, Any]:
    """What race.py says of a candidate, on the ONNX Runtime that Python finds."""
    command = [
        sys.executable,
        *map(str, [HERE / "race.py", model, candidate, "--threads", threads, *options]),
    ]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return dict(json.loads(printed))


def measure(binary: Path, model: Path, threads: int) -> Result:
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        output = Path(folder) / model.name
        common = [str(model), str(output), "--threads", str(threads), "--quiet"]
        optimize = [str(binary), "optimize", *common, "--cache", folder]
        _, memory = run_and_watch(optimize)
        race = judge(model, output, threads)
        verify = subprocess.run([binary, "verify", *common], check=False)
        sizes = [path.stat().st_size / 1e6 for path in (model, output)]
    error = race["errors"][0]
    agree = race["agree"] and verify.returncode == 0
    return Result(model, race["ms"], race["speedup"], error, agree, sizes, memory)


def read_arguments(description: str | None, usual: list[str], **numbers: int) -> argparse.Namespace:
    """The command line, with `paths` for its models, which are exported if need be.

    `numbers` are further options, with their defaults.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(usual) or 'the whole suite'}")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where the exports are kept")
    for name, default in {"threads": 2, **numbers}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    export = [sys.executable, HERE / "suite.py", arguments.models, *(arguments.names or usual)]
    exported = subprocess.run(export, stdout=subprocess.PIPE, text=True, check=False)
    if exported.returncode != 0:
        sys.exit(exported.returncode)
    arguments.paths = [Path(line) for line in exported.stdout.splitlines()]
    return arguments


def is_part(model: Path) -> bool:
    """A part is a stretch of another model, so a mean would count that model twice."""
    return model.stem.endswith("_tail")


def named_or_whole(arguments: argparse.Namespace) -> list[Path]:
    """The models of the command line. A part is among them only if it was asked for."""
    return [path for path in arguments.paths if arguments.names or not is_part(path)]


def main() -> int:
    arguments = read_arguments(__doc__, [])
    print(HEADER)
    results = []
    for path in arguments.paths:
        results.append(measure(arguments.binary, path, arguments.threads))
        print(results[-1].row(), flush=True)
    whole = [r.speedup for r in results if not is_part(r.model)]
    if whole:
        print(f"\nGeometric mean of {len(whole)} models: {statistics.geometric_mean(whole):.2f}x")
    return 0 if all(result.agree for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
