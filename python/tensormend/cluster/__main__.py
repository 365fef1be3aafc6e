"""Spread models, or one model's measurement jobs, over a Ray cluster.

Each machine needs this package. Options that are not listed go to `tensormend optimize` or
`tensormend compile` as they are.
"""

import argparse
import logging
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tensormend.errors import Error, InputError, Status

if TYPE_CHECKING:
    from tensormend.cluster.pool import Pool


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tensormend.cluster", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, about, places in [
        ("optimize", "optimize each model of a folder", ["IN", "OUT"]),
        ("compile", "compile each model of a folder, or spread one model's jobs", ["IN", "OUT"]),
        ("measure", "run the jobs of `tensormend compile --export-jobs`", ["IN"]),
    ]:
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        for place in places:
            command.add_argument(place, type=Path)
        add = command.add_argument
        add("--address", default="auto", help="of the cluster; default: the one of this machine")
        add("--hardware", default="", metavar="TEXT", help="a part of the name of the one to use")
        add("--patience", type=float, default=300, metavar="S", help="how long to wait for a node")
        if name == "measure":
            continue
        add("--cache", type=Path, metavar="DIR", help="the database that all results go into")
        add("--rules", type=Path, action="append", default=[], metavar="FILE")
        add("--input", action="append", default=[], metavar="NAME=FILE.npy|FEED.npz")
        if name == "compile":
            add("--target", choices=["cpu", "cuda"], default="cpu")
        else:
            add("--provider", choices=["cpu", "cuda"], default="cpu", dest="target")
    return parser


def read_arguments(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Also the options that are passed on, whose values argparse would take for IN or OUT."""
    arguments, flags = make_parser().parse_known_args(words)
    places = [vars(arguments)[name] for name in ("IN", "OUT") if name in arguments]
    if flags and list(map(Path, words[1 : 1 + len(places)])) != places:
        raise InputError(f"name the files or folders first, and {flags[0]} after them")
    return arguments, flags


def log(line: str) -> None:
    """A file's name need not be text."""
    print(line.encode(errors="replace").decode(), flush=True)


def connect(arguments: argparse.Namespace, target: str, jobs_folder: Path | None = None) -> "Pool":
    """A folder of jobs stays with the hardware that has answered it."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")  # For a cluster that `ray.init` starts.
    import ray

    from tensormend.cluster import jobs, pool

    wanted = arguments.hardware
    if jobs_folder and (earlier := jobs.read_results(jobs_folder)):
        wanted = pool.name_of(earlier["device"])
        if arguments.hardware.lower() not in wanted.lower():
            raise InputError(f"{jobs_folder} has results of {wanted}; for others use a new folder")
    try:
        ray.init(arguments.address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise Error(f"cannot reach a Ray cluster: {error}") from error
    return pool.Pool(target, wanted, arguments.patience, log)


def run(arguments: argparse.Namespace, flags: list[str]) -> list[str]:
    """Returns a line for each model or job that has failed."""
    if find_spec("ray") is None:
        raise Error("this needs Ray, which the extra tensormend[cluster] installs")
    from tensormend.cluster import jobs, searches

    source = arguments.IN
    if arguments.command == "measure":
        if flags:
            raise InputError(f"measure does not take {flags[0]}")
        return jobs.measure(source, connect(arguments, jobs.read_jobs(source)["target"], source))

    option = "--target" if arguments.command == "compile" else "--provider"
    flags = [*flags, f"{option}={arguments.target}"]
    search = searches.Search(
        arguments.command,
        flags,
        arguments.rules,
        arguments.input,
        arguments.cache,
        arguments.hardware,
    )
    if arguments.command == "compile" and source.is_file():
        folder = Path(f"{arguments.OUT}.jobs")
        if folder.exists():
            jobs.read_jobs(folder)  # Only a folder of jobs may be removed afterwards.
        pool = connect(arguments, arguments.target, folder)
        searches.compile_in_rounds(source, arguments.OUT, folder, search, pool)
        shutil.rmtree(folder)
        return []

    if any(flag.startswith("--report") for flag in flags):
        raise InputError("each model's report is written beside its result, so leave out --report")
    models = searches.models_to_do(source, arguments.OUT, search)
    if not models:
        log(f"Each model has its result in {arguments.OUT}.")
        return []
    pool = connect(arguments, arguments.target)
    return searches.spread_models(models, arguments.OUT, search, pool)


def main() -> int:
    try:
        failures = run(*read_arguments(sys.argv[1:]))
        status = Status.FAILURE if failures else Status.DONE
    except (Error, OSError) as error:
        failures, status = [str(error)], getattr(error, "status", Status.FAILURE)
    except KeyboardInterrupt:
        return 130
    for failure in failures:
        print(f"tensormend: {failure}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
