"""Runs the examples of the README and of the manual's first pages, as they are written."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import ROOT

from models import normal, parse

MODEL = parse(
    "g (float[1, 3, 224, 224] x) => (float[1, 3, 224, 224] y) { i = Identity(x) y = Relu(i) }"
)
# This test is a part of the first, and runs in what the others have made.
DONE_ALREADY = ("scripts/test", "pip ", "git clone")


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/getting-started.md", "docs/python.md", "docs/library.md"]
)
def test_examples_work_as_written(page, tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    np.save(tmp_path / "image.npy", normal(1, 3, 224, 224))
    (tmp_path / "my.rules").write_text(examples("docs/rules.md", "rules")[0])
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    lines = [line for text in examples(page, "sh") for line in text.splitlines()]
    commands = [["bash", "-c", line] for line in lines if not line.startswith(DONE_ALREADY)]
    commands += [[sys.executable, "-c", "\n".join(examples(page, "python"))]]
    for command in commands:
        # scripts/run finds its environment in the user's cache.
        own_cache = {} if "scripts/" in command[-1] else {"XDG_CACHE_HOME": str(tmp_path)}
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | own_cache, capture_output=True, check=False
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"
    assert (tmp_path / "fast.so").exists()
    if page != "docs/library.md":
        optimized = onnx.load(tmp_path / "model-fast.onnx")
        assert [node.op_type for node in optimized.graph.node] == ["Relu"]


def test_each_link_of_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in ["", *anchors], f"{page.name}: {file}#{anchor}"
