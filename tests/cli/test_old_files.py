"""Files that an earlier release wrote are still of use. version1/README.md says how they came."""

import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import RUNNER

from models import assert_outputs, assert_plan_is_right, normal, parse

MODEL = parse(
    "g (float[3, 6] x) => (float[3, 4] y) { m = MatMul(x, w)  r = Relu(m)  y = Softsign(r) }",
    w=(np.arange(24, dtype=np.float32).reshape(6, 4) - 12) / 8,
)


@pytest.fixture(autouse=True)
def old_files(tmp_path):
    shutil.copytree(Path(__file__).with_name("version1"), tmp_path / "old")
    onnx.save(MODEL, tmp_path / "in.onnx")


def records(folder):
    with sqlite3.connect(folder / "measurements.sqlite") as database:
        return set(database.execute("SELECT kind, subject, target, hex(value) FROM results"))


def test_a_plan_gives_the_values_of_its_model(tensormend, tmp_path):
    feed = {"x": normal(3, 6)}
    np.save(tmp_path / "x.npy", feed["x"])
    tensormend("old/model.plan", "--input", "x=x.npy", "--output-dir", "out", program=RUNNER)
    assert_outputs(MODEL, feed, tmp_path)
    refused = tensormend("run", "old/model.plan", "--threads", 99, status=2).stderr
    assert "compile the model again" in refused
    shown = tensormend("show", "old/model.plan").stdout
    assert "kernel matmul+Relu" in shown
    assert 'onnxruntime "Softsign"' in shown


def test_a_database_is_counted_merged_and_added_to(tensormend, tmp_path):
    before = records(tmp_path / "old")
    assert len(before) == 5
    census = tensormend("cache", "info", "--cache", "old").stdout
    assert all(line in census for line in ["2 object", "1 note", "1 way"])
    assert "5 new records" in tensormend("cache", "merge", "old", "--cache", "new").stdout
    assert records(tmp_path / "new") == before

    done = tensormend("compile", "in.onnx", "a.plan", "--cache", "old", "--time-limit", 4)
    assert done.stderr == ""
    assert records(tmp_path / "old") > before
    assert_plan_is_right(tensormend, MODEL, tmp_path)


def test_the_results_of_jobs_are_merged(tensormend, tmp_path):
    merged = tensormend("cache", "merge", "old/jobs", "--cache", "new").stdout
    assert "2 results from AMD EPYC" in merged
    assert {"ways", "check"} <= {kind for kind, *_ in records(tmp_path / "new")}


def test_jobs_are_measured(tensormend, tmp_path):
    results = tmp_path / "old/jobs/results.json"
    results.unlink()
    assert "1 of 1 jobs" in tensormend("measure", "old/jobs", program=RUNNER).stdout
    [result] = json.loads(results.read_text())["results"]
    assert (result["kind"], result["failure"]) == ("check", "")
    assert float(result["numbers"].split()[0]) < 1e-6
    tensormend("cache", "merge", "old/jobs", "--cache", "new")
    assert "check" in {kind for kind, *_ in records(tmp_path / "new")}


def test_rules_keep_their_verdicts(tensormend):
    lines = tensormend("verify-rules", "old/mine.rules", status=1).stdout.splitlines()
    verdicts = [line.split()[:2] for line in lines]
    assert ["proved", "sum-first"] in verdicts
    assert ["refuted", "swap-factors"] in verdicts


def test_the_text_of_a_program_means_what_it_did(tensormend, tmp_path):
    text = (tmp_path / "old/model.mltp").read_text()
    (tmp_path / "a.mltp").write_text(text.replace("return y", "return r"))
    (tmp_path / "b.mltp").write_text(
        'x = input[3, 6]  w = weight[6, 4]  m = matmul(x, w)  r = pointwise(m, function="Relu")'
    )
    assert tensormend("verify", "a.mltp", "b.mltp").stdout.startswith("equal")
