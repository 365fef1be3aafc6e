"""`cmake --install`, and the project of docs/cpp.md that uses what it installs."""

import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest
from conftest import BINARY, ROOT

from models import parse

BUILD = Path(BINARY).parents[1]


@pytest.mark.skipif(BUILD.name.endswith("sanitize"), reason="its libraries need the sanitizers")
def test_another_project_links_the_installed_libraries(tensormend, tmp_path):
    page = (ROOT / "docs/cpp.md").read_text()
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    variables = {name: os.environ[name] for name in ["PATH", "CXX"] if name in os.environ}
    for arguments in [
        ["--install", BUILD, "--prefix", "prefix"],
        ["-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"],
        ["--build", "build"],
    ]:
        subprocess.run(["cmake", *arguments], cwd=tmp_path, env=variables, check=True)

    model = parse("g (float[1, 4] x) => (float[1, 4] y) { i = Identity(x) y = Mul(i, i) }")
    onnx.save(model, tmp_path / "model.onnx")
    tensormend("compile", "model.onnx", "model.plan", program=tmp_path / "prefix/bin/tensormend")
    assert tensormend(program=tmp_path / "build/run_plan").stdout == "1 4 9 16\n"
    tensormend(program=tmp_path / "build/optimize_model")
    assert len(onnx.load(tmp_path / "model-fast.onnx").graph.node) == 1
    assert "Permission" in (tmp_path / "prefix/share/doc/tensormend/LICENSE").read_text()
