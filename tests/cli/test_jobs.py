"""Tuning for a machine that has only tensormend-run, and looking after the database."""

import json
import shutil
import sqlite3

import onnx
import pytest
from conftest import RUNNER

from models import assert_plan_is_right, conv, parse, upsampler

COMPILE = ["compile", "in.onnx", "a.plan", "--export-jobs", "jobs", "--report", "r.json"]
SMALL = parse(
    "g (float[9, 40] x) => (float[9, 8] y) { m = MatMul(x, w) y = Softsign(m) }", w=(40, 8)
)


def edit(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


@pytest.fixture
def tune(tensormend, tmp_path):
    """Goes through all rounds on a copy of the folder. Returns the kinds of each round's jobs."""

    def run(model, *options, tamper=lambda results: None, status=0):
        onnx.save(model, tmp_path / "in.onnx")
        rounds = []
        while (result := tensormend(*COMPILE, *options, status=None)).returncode == 3:
            assert "tensormend-run measure jobs" in result.stdout
            assert not (tmp_path / "a.plan").exists()
            jobs = json.loads((tmp_path / "jobs/jobs.json").read_text())["jobs"]
            rounds.append({job["kind"] for job in jobs})
            assert len(rounds) <= 9
            shutil.rmtree(tmp_path / "there", ignore_errors=True)
            shutil.copytree(tmp_path / "jobs", tmp_path / "there")
            tensormend("measure", "there", program=RUNNER)
            edit(tmp_path / "there/results.json", tamper)
            assert "results from" in tensormend("cache", "merge", "there").stdout
        assert result.returncode == status, result.stderr
        return rounds, result

    return run


def favour_rewrites(results, error=None):
    """No test may depend on a clock, so each race is won by the second."""
    for result in results["results"]:
        numbers = result["numbers"].split()
        if result["kind"] in ("race", "check"):
            numbers[-4:] = ["3", "0", "3", "1"]
        if result["kind"] == "check" and error:
            numbers[-8] = error
        result["numbers"] = " ".join(numbers)


def test_a_few_rounds_give_a_checked_plan_with_rewrites(tune, tensormend, tmp_path):
    model = upsampler(12)
    rounds, result = tune(model, "--time-limit", 12, tamper=favour_rewrites)
    assert "race" in rounds[0]
    assert rounds[-2:] == [{"ways"}, {"check"}]
    assert "against the plan without rewrites" in result.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["rewrites"]
    assert (report["checked"], report["speedup"], report["plan"]["baseline"]) == (True, 3, "plan")
    assert 0 < report["error"] < 1e-4
    assert_plan_is_right(tensormend, model, tmp_path)
    assert [path.name for path in (tmp_path / "jobs").iterdir()] == ["jobs.json"]
    first = (tmp_path / "a.plan").read_bytes()
    tensormend(*COMPILE)
    assert (tmp_path / "a.plan").read_bytes() == first


def test_rewrites_that_fail_their_check_over_there_are_withdrawn(tune, tensormend, tmp_path):
    tune(conv(), "--time-limit", 8, tamper=lambda results: favour_rewrites(results, "inf"))
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["rewrites"], report["speedup"]) == ([], 1)
    assert "error" in report["withdrawn"][0]["reason"]
    assert_plan_is_right(tensormend, conv(), tmp_path)


def test_no_plan_is_written_that_fails_over_there(tune, tmp_path):
    _, result = tune(SMALL, tamper=lambda results: favour_rewrites(results, "0.5"), status=1)
    assert "5.0e-01" in result.stderr
    assert not (tmp_path / "a.plan").exists()


def test_the_plan_is_for_the_machine_that_answers(tune, tensormend):
    def older(results):
        results["device"] |= {"name": "An old processor", "architecture": "x86-64", "cores": 3}

    _, result = tune(SMALL, tamper=older)
    assert "on An old processor" in result.stdout
    assert "x86-64, threads 3" in tensormend("show", "a.plan").stdout
    assert "An old processor" in tensormend("cache", "info").stdout


def test_bad_folders_get_one_line_and_lose_nothing(tensormend, tmp_path):
    def measure(status):
        stderr = tensormend("measure", "jobs", program=RUNNER, status=status).stderr
        assert stderr.count("\n") in ((1, 2) if status == 4 else (status != 0,))
        return stderr

    onnx.save(SMALL, tmp_path / "in.onnx")
    assert "has no jobs" in measure(2)
    (tmp_path / "jobs").mkdir()
    listing = tmp_path / "jobs/jobs.json"
    listing.write_text('{"mine": 1}')
    assert "not Tensormend's" in tensormend(*COMPILE, status=2).stderr
    assert listing.read_text() == '{"mine": 1}'
    listing.rename(tmp_path / "jobs/notes.txt")

    tensormend(*COMPILE, status=3)
    good = listing.read_text()
    assert "no results yet" in tensormend("cache", "merge", "jobs", status=2).stderr
    edit(listing, lambda contents: contents.update(version=2))
    assert "version 2" in measure(2)
    listing.write_text(good)
    edit(listing, lambda contents: contents["jobs"][0].update(plans=["../in.onnx"]))
    assert "no file of its folder" in measure(4)
    listing.write_text(good)
    measure(0)
    tensormend(*COMPILE, status=None)  # It takes the results that it finds in the folder.
    assert listing.read_text() != good
    assert (tmp_path / "jobs/notes.txt").exists()


def test_databases_merge_and_clear(tensormend, tmp_path):
    def records(folder):
        with sqlite3.connect(tmp_path / folder / "measurements.sqlite") as database:
            return set(database.execute("SELECT kind, subject, target, hex(value) FROM results"))

    onnx.save(SMALL, tmp_path / "in.onnx")
    tensormend("compile", "in.onnx", "a.plan", "--cache", "a", "--time-limit", 4)
    count = len(records("a"))
    assert f"{count} new records" in tensormend("cache", "merge", "a", "--cache", "b").stdout
    assert records("b") == records("a")
    assert "0 new" in tensormend("cache", "merge", "a/measurements.sqlite", "--cache", "b").stdout
    assert "object" in tensormend("cache", "info", "--cache", "b").stdout
    for source in ["missing", "in.onnx"]:
        assert "cannot merge" in tensormend("cache", "merge", source, status=2).stderr
    tensormend("cache", "clear", "--cache", "b")
    assert (records("b"), len(records("a"))) == (set(), count)


def test_failed_jobs_use_up_no_round_and_damaged_plans_are_written_again(tensormend, tmp_path):
    onnx.save(conv(), tmp_path / "in.onnx")
    for _ in range(3):
        tensormend(*COMPILE, "--time-limit", 5, status=3)
        assert '"race"' in (tmp_path / "jobs/jobs.json").read_text()
        for plan in (tmp_path / "jobs").glob("*.plan"):
            plan.write_bytes(plan.read_bytes()[:100])
        assert "most of its jobs" in tensormend("measure", "jobs", program=RUNNER, status=4).stderr


def test_a_folder_that_is_made_anew_forgets_its_machine(tune, tensormend, tmp_path):
    tune(SMALL, tamper=lambda results: results["device"].update(name="Old", architecture="x86-64"))
    shutil.rmtree(tmp_path / "jobs")
    (tmp_path / "a.plan").unlink()
    assert "on Old" not in tune(SMALL)[1].stdout
    assert "another folder" in tensormend(*COMPILE, "--target", "cuda", status=2).stderr
