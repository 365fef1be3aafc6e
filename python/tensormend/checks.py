"""The commands that give a verdict. A verdict of "no" is a result, and raises nothing."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

from tensormend.errors import Status
from tensormend.models import Model, as_file
from tensormend.options import File, RuleOptions, VerifyOptions, as_argument, as_flags
from tensormend.programs import call

Kind = Literal["equal", "close", "differs", "undecided"]
VERDICTS = (Status.DONE, Status.CHECK_FAILED, Status.UNDECIDED)


@dataclass(frozen=True)
class Verdict:
    """*Equal* is proved, and *close* is within the tolerance on test data. Only those are true."""

    kind: Kind
    findings: list[str]

    def __bool__(self) -> bool:
        return self.kind in ("equal", "close")


def verify(a: Model, b: Model, **options: Unpack[VerifyOptions]) -> Verdict:
    """Whether two models, or files in the IR's text form, compute the same function."""
    with tempfile.TemporaryDirectory(prefix="tensormend") as folder:
        scratch = Path(folder)
        flags = as_flags(options, VerifyOptions, scratch)
        files = as_file(a, scratch / "a.onnx"), as_file(b, scratch / "b.onnx")
        facts = json.loads(call(["verify", *files, *flags, "--json"], accept=VERDICTS).stdout)
    return Verdict(facts["verdict"], facts["findings"])


def verify_rules(*files: File, **options: Unpack[RuleOptions]) -> dict[str, Any]:
    """The report with a verdict for each rule of the files, or for each built-in rule."""
    flags = as_flags(options, RuleOptions, Path())
    command = ["verify-rules", *map(as_argument, files), *flags, "--json"]
    return dict(json.loads(call(command, accept=VERDICTS).stdout))
