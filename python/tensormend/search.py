"""The commands that make something faster."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from tensormend.models import Model, as_file, load
from tensormend.options import CompileOptions, File, OptimizeOptions, as_argument, as_flags
from tensormend.programs import call

if TYPE_CHECKING:
    import onnx


class Optimized(NamedTuple):
    model: onnx.ModelProto
    report: dict[str, Any]

    def __repr__(self) -> str:
        """A model's own would spell out each weight."""
        speedup, rewrites = self.report["speedup"], self.report["rewrites"]
        return f"Optimized(speedup={speedup:.2f}, rewrites={len(rewrites)})"


def search(
    command: str, model: Model, output: File, flags: list[str], scratch: Path
) -> dict[str, Any]:
    report = scratch / "report.json"
    source = as_file(model, scratch / "model.onnx")
    call([command, source, as_argument(output), *flags, f"--report={report}"])
    return dict(json.loads(report.read_bytes()))


def optimize(
    model: Model, output: File | None = None, **options: Unpack[OptimizeOptions]
) -> Optimized:
    """A faster model that computes the same function, and the report on it.

    The model is also written to `output`, if that is given. It is tuned for this machine and for
    the installed `onnxruntime`, within `time_limit` seconds: by default 165.
    """
    with tempfile.TemporaryDirectory(prefix="tensormend") as folder:
        scratch = Path(folder)
        flags = as_flags(options, OptimizeOptions, scratch)
        result = scratch / "result.onnx" if output is None else output
        report = search("optimize", model, result, flags, scratch)
        return Optimized(load(result), report)


def compile(model: Model, plan: File, **options: Unpack[CompileOptions]) -> dict[str, Any]:
    """Generates kernels, and returns the report on them. It needs a C compiler.

    If `plan` ends in .onnx, that is a model for ONNX Runtime, and its library is written beside it,
    ending in .so. Under any other name it is a plan for `Session`.
    """
    with tempfile.TemporaryDirectory(prefix="tensormend") as folder:
        scratch = Path(folder)
        return search("compile", model, plan, as_flags(options, CompileOptions, scratch), scratch)
