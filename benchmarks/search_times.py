"""Time `compile` and `optimize` with an empty database, and again with new weights."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from speedups import named_or_whole, read_arguments, run_and_watch

COMMANDS = ["compile", "optimize"]
HEADER = """\
| Model | `compile` | With new weights | `optimize` | With new weights |
|---|--:|--:|--:|--:|"""


def retrain(model: Path, retrained: Path) -> None:
    """Moves each weight by about a hundredth of itself, as more training might."""
    proto = onnx.load(model)
    random = np.random.default_rng(0)
    for tensor in proto.graph.initializer:
        old = numpy_helper.to_array(tensor)
        if old.dtype == np.float32 and old.size > 1:
            new = old * (1 + random.standard_normal(old.shape, np.float32) / 100)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    onnx.save(proto, retrained)


def seconds_of(binary: Path, command: str, model: Path, folder: Path, threads: int) -> float:
    """The sum of the report's phases, which leaves out reading and writing the files."""
    report = folder / f"{model.stem}.{command}.json"
    options = ["--threads", threads, "--cache", folder / command, "--report", report, "--quiet"]
    run_and_watch([*map(str, [binary, command, model, report.with_suffix(".out"), *options])])
    return float(sum(json.loads(report.read_text())["phases"].values()))


def measure(binary: Path, model: Path, folder: Path, threads: int) -> list[float]:
    retrain(model, folder / "retrained.onnx")
    return [
        seconds_of(binary, command, file, folder, threads)
        for command in COMMANDS
        for file in (model, folder / "retrained.onnx")
    ]


def print_row(name: str, seconds: list[float]) -> None:
    print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in seconds)} |", flush=True)


def main() -> int:
    arguments = read_arguments(__doc__, [])
    print(HEADER)
    rows = []
    for model in named_or_whole(arguments):
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            rows.append(measure(arguments.binary, model, Path(folder), arguments.threads))
        print_row(model.stem, rows[-1])
    print_row("Median", [statistics.median(column) for column in zip(*rows, strict=True)])
    return 0


if __name__ == "__main__":
    sys.exit(main())
