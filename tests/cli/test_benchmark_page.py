"""benchmarks/page.py, with a script in place of the hours of benchmarks."""

import re
import sys

import pytest
from conftest import BINARY, ROOT

PAGE = (ROOT / "docs/benchmarks.md").read_text()
TABLE = re.compile(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)


@pytest.fixture
def renew(tensormend, tmp_path):
    (tmp_path / "run").write_text('#!/bin/sh\n[ "$1" != "$BROKEN" ] && echo "| ran $* |"\n')
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "a.json").touch()
    for package in ["onnxruntime", "openvino", "MNN", "apache_tvm", "torch"]:
        (tmp_path / f"{package}-7.dist-info").mkdir()
        (tmp_path / f"{package}-7.dist-info/METADATA").write_text(f"Name: {package}\nVersion: 7\n")

    def run(*arguments, broken="", status=0):
        script = [ROOT / "benchmarks/page.py", "--binary", BINARY, "--run", tmp_path / "run"]
        options = {"program": sys.executable, "variables": {"BROKEN": broken}, "status": status}
        return tensormend(*script, "--egraphs", ".", *arguments, **options)

    return run


def test_each_table_is_renewed_with_its_machine_and_the_prose_stays(renew, tmp_path):
    renew("--output", "new.md")
    new = (tmp_path / "new.md").read_text()
    assert TABLE.sub("", new) == TABLE.sub("", PAGE)
    assert "\n|" not in TABLE.sub("", PAGE)
    tables = dict(TABLE.findall(new))
    for text in tables.values():
        assert re.fullmatch(r"\| ran .* \|\n\nMeasured on \d+ cores of .*: tensormend \d.*\n", text)
    assert "onnxruntime 7, openvino 7, MNN 7" in tables["libraries"]
    assert all(chart in tables["strategies"] for chart in re.findall(r"!\[.*\]\((.*)\)", PAGE))


def test_a_table_that_fails_stays_and_a_trial_cannot_replace_the_page(renew, tmp_path):
    result = renew("peers", "scale", "--output", "new.md", broken="peers", status=1)
    assert "stay as they were: peers" in result.stderr
    changed = set(TABLE.findall((tmp_path / "new.md").read_text())) - set(TABLE.findall(PAGE))
    assert [name for name, _ in changed] == ["scale"]
    assert "must not replace" in renew("--trial", status=2).stderr


def test_the_chart_shows_the_tables_of_the_page(renew, tmp_path):
    renew("scale", "--output", "new.md")
    chart = (tmp_path / "speedups.svg").read_text()
    assert ">resnet50<" in chart
    assert chart == (ROOT / "docs/speedups.svg").read_text()
