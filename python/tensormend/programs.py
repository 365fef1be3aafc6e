"""The programs that the package carries, and how they are run.

Their libraries would not load beside those of a Python that has imported ONNX Runtime, and a crash
in a model's kernels should not cost the caller its process.
"""

import os
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from tensormend.cores import all_cores
from tensormend.errors import Status, error_for

NATIVE = Path(__file__).with_name("_native")
USING_ORT = {"optimize", "compile", "run", "verify", "bench", "mutants", "demo"}
PREFIX = "tensormend: "


def default_ort_library() -> Path:
    """That of the installed `onnxruntime`, which is not imported, or else the package's own."""
    spec = find_spec("onnxruntime")
    folders = [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]
    for folder in folders:
        for library in sorted(folder.glob("capi/libonnxruntime.so*")):
            return library
    if folders:
        warnings.warn(
            f"{folders[0]} has no shared library, so Tensormend uses its own", stacklevel=1
        )
    return next((NATIVE / "lib").glob("*onnxruntime.so*"))


def command_line(program: str, arguments: Sequence[str]) -> list[str]:
    """With the default ONNX Runtime, wherever one is needed and none is named."""
    words = list(arguments)
    first = words[0] if words else ""
    if program == "tensormend":
        needs_ort, place = first in USING_ORT, 1
    else:
        needs_ort, place = first != "describe", int(first == "measure")
    if needs_ort and not any(word.partition("=")[0] == "--ort-library" for word in words):
        words.insert(place, f"--ort-library={default_ort_library()}")
    return [str(NATIVE / "bin" / program), *words]


def run_to_end(
    command: list[str], folder: Path | None, inherit: Collection[int]
) -> subprocess.CompletedProcess[str]:
    """After a KeyboardInterrupt, neither the process nor one of its temporary files is left."""
    with (
        tempfile.TemporaryDirectory(prefix="tensormend", ignore_cleanup_errors=True) as scratch,
        all_cores(),
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            cwd=folder,
            env=os.environ | {"TMPDIR": scratch, "TENSORMEND_CALLER": str(os.getpid())},
            pass_fds=inherit,
        ) as process,
    ):
        try:
            printed = process.communicate()
        finally:
            process.kill()
            status = process.wait()
    return subprocess.CompletedProcess(command, status, *printed)


def call(
    arguments: Sequence[str],
    *,
    program: str = "tensormend",
    accept: Collection[Status] = (Status.DONE,),
    folder: Path | None = None,
    inherit: Collection[int] = (),
) -> subprocess.CompletedProcess[str]:
    """Passes the program's warnings on, and raises for a status outside `accept`."""
    result = run_to_end(command_line(program, arguments), folder, inherit)
    complaints = []
    for line in result.stderr.splitlines():
        if line.startswith(f"{PREFIX}warning: "):
            warnings.warn(line.removeprefix(f"{PREFIX}warning: "), stacklevel=3)
        else:
            complaints.append(line.removeprefix(PREFIX))
    if result.returncode in accept:
        return result
    if result.returncode < 0:
        complaints.append(f"{program} was ended: {signal.strsignal(-result.returncode)}")
    raise error_for(result.returncode, "\n".join(complaints) or result.stdout.strip())


def become(program: str) -> NoReturn:
    # Python ignores this signal, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    command = command_line(program, sys.argv[1:])
    os.execv(command[0], command)


def main() -> NoReturn:
    become("tensormend")


def main_of_runner() -> NoReturn:
    become("tensormend-run")
