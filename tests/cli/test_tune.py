"""compile --tune"""

import fcntl
import json
import os
import re
import shutil
import sqlite3

import onnx
from conftest import BINARY

from models import assert_plan_is_right, parse

COMPILE = ["compile", "in.onnx", "a.plan", "--report", "r.json", "--cache", "db"]


def dense(then):
    text = f"g (float[64, 96] x) => (float[64, 128] y) {{ m = MatMul(x, w) y = {then}(m) }}"
    return parse(text, w=(96, 128))


def traces(folder):
    with sqlite3.connect(folder / "db/measurements.sqlite") as database:
        return dict(database.execute("SELECT subject, value FROM results WHERE kind = 'traces'"))


def make_database(tensormend, folder, history):
    tensormend("cache", "clear", "--cache", folder)
    with sqlite3.connect(folder / "measurements.sqlite") as database:
        database.execute("INSERT INTO results VALUES ('traces', 'kernel', 'cpu', ?)", [history])


def ways_timed(result):
    return len(re.findall(r"matmul.*: \[(.*)\] ms", result.stderr)[0].split(","))


def test_tuning_resumes_and_its_records_become_variants(tensormend, tmp_path):
    onnx.save(dense("Relu"), tmp_path / "in.onnx")
    counts = []
    for _ in range(2):
        assert "Tuned  " in tensormend(*COMPILE, "--tune", 1).stdout
        assert json.loads((tmp_path / "r.json").read_text())["plan"]["tuning"]["measurements"] > 0
        assert_plan_is_right(tensormend, dense("Relu"), tmp_path)
        counts.append(sum(value.count("\n") for value in traces(tmp_path).values()))
    assert counts[1] > counts[0]

    # Records that claim to be fast are timed again as ways, with no --tune.
    with sqlite3.connect(tmp_path / "db/measurements.sqlite") as database:
        for subject, value in traces(tmp_path).items():
            first, *lines = value.splitlines()
            claims = [f"9 2 {line.split(' ', 2)[2]}" for line in lines]
            text = "\n".join([first, "damaged", "-1 1 s0.unroll=1", *claims])
            database.execute("UPDATE results SET value = ? WHERE subject = ?", (text, subject))
        database.execute("DELETE FROM results WHERE kind = 'way'")
    with_records = ways_timed(tensormend(*COMPILE, "--verbose"))
    assert with_records == ways_timed(tensormend(*COMPILE[:3], "--verbose")) + 2
    assert_plan_is_right(tensormend, dense("Relu"), tmp_path)
    assert json.loads((tmp_path / "r.json").read_text())["plan"]["tuning"]["measurements"] == 0


def test_tuning_needs_the_device_and_the_runner(tensormend, tmp_path):
    onnx.save(dense("Tanh"), tmp_path / "in.onnx")
    assert "cache merge" in tensormend(*COMPILE, "--tune", 1, "--export-jobs", "j", status=2).stderr
    assert "positive" in tensormend(*COMPILE, "--tune", -1, status=2).stderr
    alone = shutil.copy(BINARY, tmp_path)
    result = tensormend(*COMPILE, "--tune", 9, "--time-limit", 4, program=alone, status=4)
    assert "cannot measure with tensormend-run" in result.stderr
    assert not (tmp_path / "a.plan").exists()


def test_records_serve_another_model_with_the_same_kernel(tensormend, tmp_path):
    onnx.save(dense("Relu"), tmp_path / "in.onnx")
    tensormend(*COMPILE, "--tune", 1)
    (kernel,) = traces(tmp_path)
    candidates = traces(tmp_path)[kernel].count("\n")
    text = """h (float[64, 96] a, float[3] b) => (float[64, 128] c, float[3] d) {
        p = MatMul(a, v) c = Relu(p) d = Exp(b) }"""
    onnx.save(parse(text, v=(96, 128)), tmp_path / "in.onnx")
    tensormend(*COMPILE, "--tune", 1)
    assert traces(tmp_path)[kernel].count("\n") > candidates


def test_a_merge_keeps_the_traces_of_both_sides_and_their_failures(tensormend, tmp_path):
    make_database(tensormend, tmp_path / "db", "2\n5 3 a=1\n4 1 b=1\n3 1 c=1\n0 1 d=1\n")
    make_database(tensormend, tmp_path / "far", "1\n9 3 d=1\n7 1 e=1\n2 2 b=1\n0 1 a=1\n")
    for changed in [1, 0]:
        assert f"{changed} new" in tensormend("cache", "merge", "far", "--cache", "db").stdout
        assert traces(tmp_path) == {"kernel": "1\n7 1 e=1\n3 1 c=1\n2 2 b=1\n0 1 a=1\n0 1 d=1\n"}


def test_only_folders_that_a_killed_run_has_left_are_removed(tensormend, tmp_path):
    onnx.save(dense("Relu"), tmp_path / "in.onnx")
    scratch = tmp_path / "tmp"
    kept = {"tensormend-scratch-locked", "tensormend-scratch-recent", "tensormend-models"}
    for name in [*kept, "tensormend-scratch-killed"]:
        (scratch / name / "inside").mkdir(parents=True)
        if not name.endswith("recent"):
            os.utime(scratch / name, (0, 0))
    lock = os.open(scratch / "tensormend-scratch-locked", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    tensormend(*COMPILE, variables={"TMPDIR": str(scratch)})
    os.close(lock)
    assert {path.name for path in scratch.iterdir()} == kept
