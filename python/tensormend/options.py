"""Keyword arguments, which are the command line's options with `_` for `-`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, TypedDict, get_type_hints

import numpy as np
import numpy.typing as npt

from tensormend.errors import InputError

File = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Feed = Mapping[str, npt.ArrayLike] | File  # A file is an .npz.


class RunOptions(TypedDict, total=False):
    threads: int
    tolerance: float
    seed: int
    input_shapes: Shapes | Sequence[Shapes]
    inputs: Feed | Sequence[Feed]
    ort_library: File


class VerifyOptions(RunOptions, total=False):
    provider: Literal["cpu", "cuda"]


class SearchOptions(RunOptions, total=False):
    time_limit: float
    skip: str | Sequence[str]
    rules: File | Sequence[File]
    max_growth: float
    fix_shapes: bool
    unread_padding: str
    search: Literal["saturation", "mcts"]
    node_limit: int
    extract: Literal["ilp", "greedy"]
    cache: File
    report: File | Sequence[File]


class OptimizeOptions(SearchOptions, VerifyOptions, total=False):
    compact: bool


class CompileOptions(SearchOptions, total=False):
    target: Literal["cpu", "cuda"]
    tune: float
    isa: Literal["best", "x86-64-v4", "x86-64-v3", "x86-64"]
    compiler: File
    tf32: bool
    export_jobs: File
    device_description: File


class RuleOptions(TypedDict, total=False):
    format: Literal["tensormend", "tensat", "tensat-multi"]
    time_limit: float
    threads: int
    report: File | Sequence[File]


def as_argument(file: File) -> str:
    """A file's name, in a form that cannot be taken for an option."""
    name = os.fspath(file)
    return f"./{name}" if name.startswith("-") else name


def save_feed(feed: Mapping[str, npt.ArrayLike], file: Path) -> Path:
    """As numpy.savez does, which would take an input named `file` for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in feed.items():
            array = np.asarray(values)
            if array.dtype.kind not in "biuf":
                raise InputError(
                    f"the input {name!r} must be an array of numbers, not of {array.dtype}"
                )
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)
    return file


def by_size(options: Mapping[str, Any], name: str, kinds: tuple[type, ...]) -> list[Any]:
    """The option's value for each size."""
    value = options.get(name)
    if value is None:
        return []
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, kinds) for item in values):
        raise TypeError(f"{name} takes a mapping with the inputs' names as keys, or a list of them")
    return values


def size_flags(options: Mapping[str, Any], scratch: Path) -> Iterable[str]:
    """The i-th feed and the i-th shapes are one size."""
    feeds = by_size(options, "inputs", (Mapping, str, os.PathLike))
    shapes = by_size(options, "input_shapes", (Mapping,))
    # On the command line only a name that comes again tells one size from the next.
    if any(size.keys() != shapes[0].keys() for size in shapes):
        raise InputError("each size in input_shapes must name the same inputs")
    for number, (feed, size) in enumerate(zip_longest(feeds, shapes)):
        if isinstance(feed, str | os.PathLike):
            yield f"--input={os.fspath(feed)}"
        elif feed:
            yield f"--input={save_feed(feed, scratch / f'feed-{number}.npz')}"
        yield from (f"--input-shape={n}:{','.join(map(str, s))}" for n, s in (size or {}).items())


def as_flags(options: Mapping[str, Any], known: type, scratch: Path) -> list[str]:
    """`known` is one of the classes above. None stands for an option's default."""
    flags = []
    types = get_type_hints(known)
    for name, value in options.items():
        if name not in types:
            raise TypeError(f"{name!r} is none of {', '.join(sorted(types))}")
        flag = f"--{name.replace('_', '-')}"
        if value is None or name in ("inputs", "input_shapes"):
            continue
        if types[name] is bool:
            flags += [flag] if value else []
        elif isinstance(value, bool):
            raise TypeError(f"{name} takes a value, not {value}")
        else:
            several = isinstance(value, Iterable) and not isinstance(value, str)
            for item in value if several else [value]:
                flags += [flag, as_argument(item) if isinstance(item, os.PathLike) else str(item)]
    return [*flags, *size_flags(options, scratch)]
