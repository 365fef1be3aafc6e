"""A Ray cluster on loopback: a head without processors, and workers that come and go."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensormend
from models import assert_same_function, conv, normal, parse
from tensormend.cluster import worker

# Ray reads these as it is imported. The first keeps it on 127.0.0.1.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # Otherwise it writes one into the home folder.
LITTLE_MEMORY = {"object_store_memory": 200 << 20}
RELU = parse("g (float[9, 40] x) => (float[9, 40] y) { y = Relu(x) }")


def small():
    return parse("g (float[9, 40] x) => (float[9, 8] y) { y = MatMul(x, w) }", w=(40, 8))


class Loopback:
    def __init__(self):
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False} | LITTLE_MEMORY
        self.cluster = Cluster(initialize_head=True, head_node_args=head)
        assert self.cluster.address.startswith("127.0.0.1:")

    def add(self):
        return self.cluster.add_node(num_cpus=1, **LITTLE_MEMORY)

    def kill(self, node):
        self.cluster.remove_node(node, allow_graceful=False)

    def start(self, *arguments):
        command = [sys.executable, "-m", "tensormend.cluster", *map(str, arguments)]
        command += ["--address", self.cluster.address]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, *arguments, status=0):
        return finish(self.start(*arguments), status)


def finish(driver, status=0):
    try:
        printed = driver.communicate(timeout=600)[0]
    finally:
        driver.kill()
    assert driver.returncode == status, printed
    return printed


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def head():
    loopback = Loopback()
    yield loopback
    loopback.cluster.shutdown()


@pytest.fixture
def cluster(head):
    """With two workers."""
    while len(head.cluster.worker_nodes) < 2:
        head.add()
    return head


def export_jobs(model):
    with pytest.raises(tensormend.UndecidedError):
        tensormend.compile(model, "a.plan", export_jobs="jobs", threads=1)
    return json.loads(Path("jobs/jobs.json").read_text())["jobs"]


def results():
    file = Path("jobs/results.json")
    return json.loads(file.read_text())["results"] if file.exists() else []


def waiting_for_the_machine():
    waiter = rf"-> FLOCK .*:{worker.LOCK.stat().st_ino} "
    return len(re.findall(waiter, Path("/proc/locks").read_text()))


def wait_until(condition, driver):
    while not condition():
        assert driver.poll() is None, driver.stdout.read()
        time.sleep(0.02)


def test_each_job_is_measured_though_a_worker_is_killed_midway(cluster):
    layers = "".join(
        f"c{i} = Conv<pads = [1, 1, 1, 1]>(x{i}, w{i})  x{i + 1} = Relu(c{i}) " for i in range(4)
    )
    text = f"g (float[1, 32, 24, 24] x0) => (float[1, 64, 24, 24] x4) {{ {layers} }}"
    weights = {f"w{i}": (40 + 8 * i, 32 + 8 * i, 3, 3) for i in range(4)}
    jobs = export_jobs(parse(text, **weights))
    assert len(jobs) > 8
    driver = cluster.start("measure", "jobs")
    wait_until(results, driver)
    with worker.machine_to_itself():
        # Each worker has a job now, and neither starts it beside this "timing".
        wait_until(lambda: waiting_for_the_machine() == 2, driver)
        assert 0 < len(results()) < len(jobs) - 2
        cluster.kill(next(iter(cluster.cluster.worker_nodes)))
    printed = finish(driver)
    assert printed.count("which will run again") == 1
    assert f"{len(jobs)} of {len(jobs)} jobs are done" in printed
    identities = [
        sorted(json.dumps([e["kind"], e["subject"]]) for e in x) for x in (jobs, results())
    ]
    assert identities[0] == identities[1]
    assert all(result["numbers"] and not result["failure"] for result in results())
    merged = subprocess.check_output(["tensormend", "cache", "merge", "jobs"], text=True)
    assert f"{len(jobs)} results" in merged


def test_a_name_and_a_file_may_hold_an_equals_sign():
    from tensormend.cluster.searches import name_and_file

    Path("n=1.npy").touch()
    assert name_and_file("axis=0=n=1.npy") == ("axis=0", Path("n=1.npy"))


def test_a_folder_gives_results_one_database_and_a_line_for_a_bad_model(cluster):
    Path("in").mkdir()
    onnx.save(conv(), "in/conv.onnx")
    onnx.save(small(), "in/split.onnx", save_as_external_data=True, location="w", size_threshold=0)
    Path("in/bad.onnx").write_text("no model")
    command = ["optimize", "in", "out", "--time-limit", 5, "--threads", 1]
    assert "tensormend: bad.onnx: " in cluster.run(*command, status=4)
    for name in ["conv", "split"]:
        assert_same_function(onnx.load(f"in/{name}.onnx"), onnx.load(f"out/{name}.onnx"))
        assert json.loads(Path(f"out/{name}.json").read_text())["checked"]
    assert ", 1 threads, " in subprocess.check_output(["tensormend", "cache", "info"], text=True)
    Path("in/bad.onnx").unlink()
    assert "Each model has its result" in cluster.run(*command)
    # Other weights, in a file that looks older than the result.
    Path("in/w").write_bytes(np.ones((40, 8), np.float32).tobytes())
    os.utime("in/w", (0, 0))
    assert re.findall(r"(\w+)\.onnx: ", cluster.run(*command)) == ["split"]
    assert_same_function(onnx.load("in/split.onnx"), onnx.load("out/split.onnx"))
    Path("out/split.onnx").write_text("damaged")
    assert re.findall(r"(\w+)\.onnx: ", cluster.run(*command)) == ["split"]


def test_data_within_a_function_travels_and_a_bad_location_costs_one_model(cluster):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "my": 1]>
        g (float[2] x) => (float[2] y) { y = my.F(x) }
        <domain: "my", opset_import: ["": 17]>
        F (a) => (b) { c = Constant<value = float[2] {1, 2}>() b = Add(a, c) }""")
    tensor = model.functions[0].node[0].attribute[0].t
    tensor.ClearField("float_data")
    tensor.data_location = tensor.EXTERNAL
    location = tensor.external_data.add(key="location")
    Path("in").mkdir()
    Path("in/c").write_bytes(np.float32([1, 2]).tobytes())
    for name, location.value in [("a", "c\0"), (os.fsdecode(b"caf\xe9"), "c")]:
        Path(f"in/{name}.onnx").write_bytes(model.SerializeToString())
    printed = cluster.run("optimize", "in", "out", "--time-limit", 5, status=4)
    assert "tensormend: a.onnx: " in printed
    assert re.search(r"^caf\?\.onnx: [\d.]+x$", printed, re.MULTILINE)


def test_a_model_that_fails_on_a_faulty_node_goes_to_another(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/absent")
        faulty = cluster.add()
    Path("in").mkdir()
    for name in "abc":
        onnx.save(RELU, f"in/{name}.onnx")
    printed = cluster.run("compile", "in", "out", "--time-limit", 5, "--compiler", "cc")
    cluster.kill(faulty)
    assert printed.count("which will run again") == 1
    assert sorted(path.stem for path in Path("out").glob("*.plan")) == ["a", "b", "c"]


def test_a_node_that_other_work_holds_is_not_awaited_for_ever(cluster):
    onnx.save(RELU, "a.onnx")
    with worker.machine_to_itself():
        printed = cluster.run("optimize", ".", "out", "--patience", 0, status=4)
    assert "busy, and have not answered" in printed


def test_one_model_goes_through_all_rounds(cluster):
    onnx.save(RELU, "a.onnx")
    cluster.run("compile", "a.onnx", "a.plan", "--time-limit", 5)
    x = normal(9, 40)
    np.testing.assert_array_equal(tensormend.Session("a.plan").run({"x": x})["y"], x.clip(0))
    assert not Path("a.plan.jobs").exists()


def test_an_undecided_rule_is_not_taken_for_a_round(cluster):
    onnx.save(RELU, "a.onnx")
    Path("my.rules").write_text("rule empty {\n  x = input[n]\n  x => x\n  if n < 1\n}\n")
    printed = cluster.run("compile", "a.onnx", "a.plan", "--rules", "my.rules", status=3)
    assert "the rule empty is undecided" in printed


def test_a_job_runs_only_on_its_hardware(cluster):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("needs two cores, to make two kinds of machine")
    usual = list(cluster.cluster.worker_nodes)
    os.sched_setaffinity(0, {min(cores)})
    try:
        smaller = cluster.add()
    finally:
        os.sched_setaffinity(0, cores)
    export_jobs(small())
    assert "several kinds of hardware" in cluster.run("measure", "jobs", status=2)
    cluster.run("measure", "jobs", "--hardware", f", {len(cores)} cores")
    assert "has results of" in cluster.run("measure", "jobs", "--hardware", ", 1 cores", status=2)
    for node in usual:
        cluster.kill(node)
    assert "no node has" in cluster.run("measure", "jobs", status=2)
    cluster.kill(smaller)


def test_a_node_with_another_release_takes_no_work():
    with pytest.raises(tensormend.Error, match=r"not 0\.0\.1"):
        worker.describe("cpu", "0.0.1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimize absent out", "absent is no folder with .onnx files"),
        ("optimize . out --rules no", "cannot read no: No such file or directory"),
        ("measure .", "jobs.json is damaged, or is not Tensormend's"),
        (
            "optimize in --threads 4 out",
            "name the files or folders first, and --threads after them",
        ),
        (
            "optimize --threads 4 in out",
            "name the files or folders first, and --threads after them",
        ),
    ],
)
def test_bad_input_needs_no_cluster(words, message):
    onnx.save(RELU, "a.onnx")
    Path("jobs.json").write_text('{"version": 1, "target": "cpu", "series": {}, "jobs": [{}]}')
    command = [sys.executable, "-m", "tensormend.cluster", *words.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (2, f"tensormend: {message}\n")
