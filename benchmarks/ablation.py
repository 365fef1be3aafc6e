"""What each part of the search adds to a kernel library: a column for each."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from libraries import row
from plans import compile_plan
from race import MAX_NORM_ERROR, distance, load, race, random_feed
from speedups import named_or_whole, read_arguments


def speedups_with(
    binary: Path, model: Path, variants: list[list[str]], threads: int
) -> list[float]:
    """Compiles a library with each list of options, and races all against the model in turns.

    They share a database, so that they choose among the same measurements.
    """
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        paths = [Path(folder, f"variant{i}.onnx") for i in range(len(variants))]
        for path, options in sorted(
            zip(paths, variants, strict=True), key=lambda pair: len(pair[1])
        ):
            report = compile_plan(binary, model, path, "--threads", threads, *options)
            print(f"{model.stem} {options}: {report['seconds']:.0f} s", file=sys.stderr)
        original = load(str(model), threads)
        results = [load(str(path), threads, str(path.with_suffix(".so"))) for path in paths]
    feed = random_feed(original, 1)
    expected = original.run(None, feed)
    for result, options in zip(results, variants, strict=True):
        if not distance(result.run(None, feed), expected, 2) <= MAX_NORM_ERROR:
            sys.exit(f"{model.stem} differs with {options}")
    times = race([original, *results], feed, 2)
    return list(np.median(times[:, :1] / times[:, 1:], axis=0))


def main() -> None:
    arguments = read_arguments(__doc__, [], seconds=10)
    variants = {
        "Kernels alone": ["--skip=rules", "--skip=mutants"],
        "Exact rules": ["--skip=mutants"],
        "Exact mutants": ["--skip=partial"],
        "Corrected mutants": [],
        "Tree search": ["--search=mcts"],
        "The tuner": [f"--tune={arguments.seconds}"],
    }
    print(row("Model", *variants), "|---|" + "--:|" * len(variants), sep="\n")
    table = []
    for model in named_or_whole(arguments):
        table.append(
            speedups_with(arguments.binary, model, list(variants.values()), arguments.threads)
        )
        print(row(model.stem, *(f"{speedup:.2f}x" for speedup in table[-1])), flush=True)
    means = map(statistics.geometric_mean, zip(*table, strict=True))
    print(row("Geometric mean", *(f"{mean:.2f}x" for mean in means)))


if __name__ == "__main__":
    main()
