"""The step of a wheel's build that makes its native files. pyproject.toml names it."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))
from bundle import bundle
from notices import notices

TARGETS = "tensormend tensormend-run tensormend-session"


def build(root: Path) -> tuple[Path, Path]:
    """Sets up the environment as scripts/run does. Returns its folder, and that of the programs."""
    script = f'source "$0"; enter_environment; build {TARGETS}; echo "$CONDA_PREFIX"'
    # pip hides itself from the build through these, and setting up may need it.
    hidden = {"PYTHONPATH", "PYTHONNOUSERSITE", "TENSORMEND_PRESET"}
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    command = ["bash", "-c", script, str(root / "scripts/setup.sh")]
    prefix = subprocess.check_output(command, env=variables, text=True).strip()
    return Path(prefix), root / "build/bin"


class NativeFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            sys.exit("Tensormend needs Linux on x86-64")
        if version == "editable":
            sys.exit("Tensormend has no editable install, since the package carries its programs")
        prefix, programs = build(Path(self.root))
        self.scratch = tempfile.TemporaryDirectory()
        folder = Path(self.scratch.name)
        sources, glibc = bundle(programs, prefix, folder)
        (folder / "NOTICES.txt").write_text(notices(prefix, sources), encoding="utf-8")
        build_data["force_include"][str(folder)] = "tensormend/_native"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-manylinux_{}_{}_x86_64".format(*glibc)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
