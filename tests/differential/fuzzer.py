"""Compares forced kernels and mutants with ONNX Runtime on random graphs, element by element.

Prints each finding after shrinking it, and saves its model and feed. Exits 1 if there is any.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import contrib_operators  # noqa: F401  (it registers its recipes)
import numpy as np
import onnx
import onnxruntime
from graph import Graph, InvalidNodeError, Kind, create_session
from operators import RECIPES

INPUT_SHAPES = [
    ("N", 16, "H", "W"),
    ("N", 16, "H", "W"),
    ("N", 3, "H", "W"),
    ("N", 16, "T"),
    ("N", "T", 128),
    ("N", "T", 16),
    ("T", 24),
]
# The tolerance of an inexact element, in multiples of its largest deviation in the noisy runs.
NOISE_FACTOR = 4


@dataclass
class Finding:
    message: str
    output: str | None = None
    feed_index: int = 0


def generate_graph(seed, op_types=None):
    generator = np.random.default_rng(seed)
    kinds = [Kind.NORMAL, *Kind]
    ranges = {"N": (1, 4), "H": (6, 20), "W": (6, 20), "T": (5, 60)}
    typical = {"N": int(generator.integers(1, 3)), "H": 14, "W": 16, "T": 48}
    sizes = [
        {name: int(generator.integers(*limits)) for name, limits in ranges.items()} for _ in kinds
    ]
    is_dynamic = generator.random() < 0.6
    sizes = [typical, *sizes[1:]] if is_dynamic else [typical] * len(kinds)
    graph = Graph(generator, int(generator.choice([18, 21, 24, 24])), sizes, kinds)
    shape = graph.choose(*INPUT_SHAPES)
    graph.add_input(shape, graph.choose(np.int32, np.int64))
    graph.add_input(shape)
    recipes = [(name, add) for name, add in RECIPES if not op_types or name in op_types]
    products = [entry for entry in recipes if entry[0] in ("Conv", "MatMul")] or recipes
    node_count = generator.integers(3, 12)
    for _ in range(100):
        if len(graph.nodes) >= node_count:
            break
        op_type, add_nodes = graph.choose(*(products if generator.random() < 0.2 else recipes))
        with contextlib.suppress(InvalidNodeError):
            add_nodes(graph, op_type)
    return graph


def compare_output(value, feed_index, actual):
    """Returns a description of the first element of `actual` that is wrong, if there is one."""
    expected, *noisy = value.arrays[feed_index]
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    is_wrong = actual != expected
    if expected.dtype.kind == "f":
        deviation = np.max([np.abs(run.astype(np.float64) - expected) for run in noisy], axis=0)
        error = np.abs(actual.astype(np.float64) - expected)
        tolerance = NOISE_FACTOR * deviation + (0 if value.is_exact else 1e-6 * np.abs(expected))
        is_wrong = np.isfinite(deviation) & ~(error <= tolerance)
    if not is_wrong.any():
        return None
    index = tuple(np.argwhere(is_wrong)[0].tolist())
    count = f"{is_wrong.sum()} of {is_wrong.size} elements are wrong"
    return f"is {actual[index]!r} at {index}, expected {expected[index]!r}; {count}"


class Trial:
    """Compiles subgraphs of one graph in `directory`, and checks them on all its feeds."""

    def __init__(self, graph, seed, arguments, directory):
        self.graph, self.seed, self.arguments, self.directory = graph, seed, arguments, directory
        self.target = "model" if seed % 6 == 5 else "library"
        self.report = None

    def get_feed(self, model, index):
        return {x.name: self.graph.values[x.name].arrays[index][0] for x in model.graph.input}

    def check_nodes(self, nodes):
        read = {name for node in nodes for name in node.input}
        outputs = [name for node in nodes for name in node.output if name not in read]
        model = self.graph.build_model(nodes, outputs)
        onnx.save(model, self.directory / "in.onnx")
        np.savez(self.directory / "feed.npz", **self.get_feed(model, 0))
        command = [self.arguments.program, self.target, self.directory, str(self.seed)]
        command += [Path(onnxruntime.__file__).parent, *filter(None, [self.arguments.compiler])]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode == 2 and "no finite value" in process.stderr:
            return None
        if process.returncode != 0:
            return Finding(f"exit status {process.returncode}: {process.stderr.strip()[-300:]}")
        self.report = json.loads(process.stdout)
        library = self.directory / "out.so" if self.target == "library" else None
        session = create_session(self.directory / "out.onnx", library)
        for index, kind in enumerate(self.graph.kinds):
            try:
                results = session.run(outputs, self.get_feed(model, index))
            except Exception as error:  # ONNX Runtime's exceptions have no other common base class.
                return Finding(f"the run fails: {str(error)[-300:]}", feed_index=index)
            for name, actual in zip(outputs, results, strict=True):
                if message := compare_output(self.graph.values[name], index, actual):
                    return Finding(f"on {kind.name} data, {name} {message}", name, index)
        # Validation has then hidden a wrong kernel from the comparison above.
        rejections = [note for note in self.report["notes"] if "its check" in note]
        return Finding(rejections[0]) if rejections else None

    def shrink_nodes(self, nodes, finding):
        """Removes nodes while a finding remains. The outputs of a removed node become inputs."""
        for node in reversed(nodes):
            smaller = [other for other in nodes if other is not node]
            if smaller and (result := self.check_nodes(smaller)):
                nodes, finding = smaller, result
        return nodes, self.check_nodes(nodes) or finding

    def save_finding(self, finding):
        destination = self.arguments.output_directory / f"seed{self.seed}"
        shutil.copytree(self.directory, destination, dirs_exist_ok=True)
        model = onnx.load(destination / "in.onnx")
        np.savez(destination / "failing.npz", **self.get_feed(model, finding.feed_index))
        return destination


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="tensormend-forced-compile")
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--count", type=int, help="of graphs, in place of --seconds")
    parser.add_argument("--max-findings", type=int, default=1)
    parser.add_argument("--operators", nargs="+", help="default: all")
    parser.add_argument("--compiler", help="the C compiler")
    parser.add_argument("--output-directory", type=Path, default=Path("findings"))
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    np.seterr(all="ignore")
    deadline, totals = time.monotonic() + arguments.seconds, collections.Counter()
    for seed in itertools.islice(itertools.count(arguments.seed), arguments.count):
        if totals["findings"] >= arguments.max_findings or (
            arguments.count is None and time.monotonic() > deadline
        ):
            break
        graph = generate_graph(seed, arguments.operators)
        with tempfile.TemporaryDirectory() as directory:
            trial = Trial(graph, seed, arguments, Path(directory))
            finding = trial.check_nodes(graph.nodes) if graph.nodes else None
            report = trial.report or {}
            totals["graphs"] += 1
            totals["kernels"] += (report.get("plan") or {}).get("kernels", 0)
            totals["rewrites"] += len(report.get("rewrites", []))
            if finding:
                totals["findings"] += 1
                nodes, finding = trial.shrink_nodes(graph.nodes, finding)
                op_types = " ".join(node.op_type for node in nodes)
                print(f"{trial.save_finding(finding)}: {op_types}: {finding.message}", flush=True)
    print(f"ONNX Runtime {onnxruntime.__version__}: {json.dumps(totals)}")
    return int(totals["findings"] > 0)


if __name__ == "__main__":
    sys.exit(main())
