"""What runs on a machine of the cluster. Files travel as bytes, so no file system is shared."""

import fcntl
import json
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensormend import __version__
from tensormend.errors import Error, Status
from tensormend.programs import call

Files = dict[str, bytes]
Json = dict[str, Any]

DATABASE = "measurements.sqlite"
# Not under TMPDIR, in which two processes of one machine may differ.
LOCK = Path("/tmp/tensormend-timing.lock")


@contextmanager
def machine_to_itself() -> Iterator[int]:
    """Holds the machine's lock, and gives its descriptor for a program to inherit.

    Several nodes may share a machine. And a program that outlives a killed worker keeps the lock,
    so that the job's next attempt does not run beside it.
    """
    # With O_CREAT, Linux refuses to open another user's file in /tmp.
    descriptor = os.open(LOCK, os.O_RDONLY | (0 if LOCK.exists() else os.O_CREAT), 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def unpacked(files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tensormend") as folder:
        for name, contents in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        yield Path(folder)


def call_alone(
    program: str, arguments: list[str], folder: Path, accept: Collection[Status] = (Status.DONE,)
) -> subprocess.CompletedProcess[str]:
    with machine_to_itself() as lock:
        return call(arguments, program=program, accept=accept, folder=folder, inherit=[lock])


def measure(jobs: Json, files: Files) -> Json:
    """The results.json for a jobs.json."""
    with unpacked(files | {"jobs.json": json.dumps(jobs).encode()}) as folder:
        run = call_alone("tensormend-run", ["measure", "."], folder, (Status.DONE, Status.FAILURE))
        if not (folder / "results.json").exists():
            raise Error(run.stderr.strip())
        return dict(json.loads((folder / "results.json").read_bytes()))


def describe(target: str, release: str) -> Json:
    """This machine's device for a target, as results name it. `release` is the driver's."""
    if release != __version__:
        raise Error(f"it has Tensormend {__version__}, not {release}")
    no_jobs = {"version": 1, "target": target, "series": {"high": 0, "low": 0}, "jobs": []}
    return dict(measure(no_jobs, {})["device"])


def search(arguments: list[str], files: Files) -> tuple[Files, bytes]:
    """Runs a command that writes into out/ and keeps its database in cache/. Returns both."""
    with unpacked(files) as folder:
        (folder / "out").mkdir()
        call_alone("tensormend", arguments, folder)
        outputs = {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
        return outputs, (folder / "cache" / DATABASE).read_bytes()
