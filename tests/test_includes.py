"""Includes point one way: among the top-level folders, and among the parts of each folder."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from conftest import ROOT

# Each may include those before it.
FOLDERS = [
    "base",
    "mltp",
    "mutant_generator",
    "corrector",
    "onnx_io",
    "runtime",
    "cache",
    "compiler",
    "optimizer",
    "cli",
]


def includes():
    """Pairs of paths, as tuples of names."""
    for folder in FOLDERS:
        for path in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cpp")]:
            for name in re.findall(r'#include "(.*\.h)"', path.read_text()):
                yield path.relative_to(ROOT).parts, tuple(name.split("/"))


def test_no_folder_includes_a_later_one():
    for source, target in includes():
        assert FOLDERS.index(target[0]) <= FOLDERS.index(source[0]), (source, target)


def test_the_files_and_subfolders_of_a_folder_have_no_cycle():
    graph = defaultdict(set)
    for source, target in includes():
        for depth, (own, other) in enumerate(zip(source, target, strict=False), start=1):
            if own != other:
                graph[source[:depth]].add(target[:depth])
                break
    assert len(list(TopologicalSorter(graph).static_order())) > 200
