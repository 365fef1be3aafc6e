"""The package's functions, as installed from the wheel."""

import contextlib
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tensormend
from models import assert_same_function, conv, normal, parse, upsampler, weights
from tensormend import options, programs

# ONNX Runtime runs Softsign within the plan.
MIXED = parse(
    """g (float[9, 40] x, int64[2] rows) => (float[9, 8] y, float[2, 8] z) {
      m = MatMul(x, w) y = Softsign(m) z = Gather(m, rows)
    }""",
    w=(40, 8),
)
FEED = {"x": normal(9, 40), "rows": np.array([8, 0])}
WRONG_RULE = "rule swap { a = input[n, n] b = input[n, n] matmul(a, b) => matmul(b, a) }"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    report = tensormend.compile(MIXED, folder / "a.plan", time_limit=5, cache=folder)
    assert report["plan"]["fallback_operators"]
    return folder / "a.plan"


def expected(feed):
    session = onnxruntime.InferenceSession(MIXED.SerializeToString())
    return dict(zip("yz", session.run(None, feed), strict=True))


def assert_close(actual, wanted):
    assert list(actual) == list(wanted)
    for name in wanted:
        np.testing.assert_allclose(actual[name], wanted[name], atol=1e-5, strict=True)


def test_a_session_of_a_dynamic_plan_takes_each_shape():
    model = parse("g (float[n, 40] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=(40, 8))
    tensormend.compile(model, "a.plan", time_limit=5)
    session = tensormend.Session("a.plan")
    original = onnxruntime.InferenceSession(model.SerializeToString())
    for rows in (3, 200, 0, 1):
        feed = {"x": normal(rows, 40)}
        assert_close(session.run(feed), {"y": original.run(None, feed)[0]})


def test_optimize_returns_an_equal_model_tuned_for_the_installed_runtime():
    model = upsampler(12)
    before = model.SerializeToString()
    result, report = tensormend.optimize(model, time_limit=6, threads=1, report="r.html")
    assert model.SerializeToString() == before
    assert_same_function(model, result)
    assert onnxruntime.__version__ in json.dumps(report["libraries"])
    assert report["checked"]
    assert "Time by layer" in Path("r.html").read_text()


def test_optimize_takes_paths_shapes_and_data():
    model = parse("g (float[n, 4] x) => (float[n, 4] y) { i = Identity(x) y = Relu(i) }")
    onnx.save(model, "-odd name.onnx")
    data = {"x": normal(4, 3).T}
    result, report = tensormend.optimize("-odd name.onnx", Path("o"), inputs=data, fix_shapes=1)
    assert result == onnx.load("o")
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert report["cleanups"]["merge-duplicates"] == 1
    result, _ = tensormend.optimize(model, input_shapes={"x": (2, 4)}, skip=["merge-duplicates"])
    assert len(result.graph.node) == 2


def test_a_list_gives_several_sizes():
    model = parse("g (float[n, 4] x, float[m] file) => (float[n, 4] y) { y = Mul(x, file) }")
    np.savez("feed.npz", x=normal(5, 4))
    inputs = [{"x": normal(2, 4), "file": normal(4)}, Path("feed.npz")]
    shapes = [{"file": (4,)}, {"file": (1,)}]
    _, report = tensormend.optimize(model, inputs=inputs, input_shapes=shapes)
    assert [size["input_shapes"] for size in report["sizes"]] == [
        {"x": [2, 4], "file": [4]},
        {"x": [5, 4], "file": [1]},
    ]
    with pytest.raises(tensormend.InputError, match="the same inputs"):
        tensormend.optimize(model, input_shapes=[{"x": (2, 4)}, {"file": (1,)}])
    with pytest.raises(TypeError, match="mapping"):
        tensormend.optimize(model, input_shapes=(2, 4))


def test_compile_can_tune():
    report = tensormend.compile(MIXED, "a.plan", time_limit=4, tune=3)
    assert report["plan"]["tuning"]["measurements"] > report["plan"]["tuning"]["failures"] == 0
    assert_close(tensormend.Session("a.plan").run(FEED), expected(FEED))


def test_each_fault_raises_its_own_exception():
    Path("bad.rules").write_text(WRONG_RULE)
    with pytest.raises(tensormend.InputError, match=r"absent\.onnx"):
        tensormend.optimize("absent.onnx")
    with pytest.raises(ValueError, match="threads"):
        tensormend.optimize(conv(), threads=-1)
    with pytest.raises(tensormend.CheckError, match="swap"):
        tensormend.optimize(conv(), "out.onnx", rules="bad.rules")
    with pytest.raises(tensormend.UndecidedError, match="jobs"):
        tensormend.compile(MIXED, "a.plan", export_jobs="jobs")
    with pytest.raises(TypeError, match="time_limit"):
        tensormend.optimize(conv(), timelimit=1)
    with pytest.raises(TypeError, match="cache takes a value"):
        tensormend.optimize(conv(), cache=True)
    with pytest.raises(tensormend.InputError, match='no input "a=b"'):
        tensormend.optimize(conv(), inputs={"a=b": 1})
    with pytest.raises(tensormend.InputError, match="null"):
        tensormend.Session("a.plan\0")
    with pytest.raises(TypeError, match="bytes"):
        tensormend.optimize(conv().SerializeToString())
    assert not Path("out.onnx").exists()


def test_verdicts_are_results():
    assert tensormend.verify(conv(), conv()).kind == "equal"
    verdict = tensormend.verify(conv(), conv(weights(8, 8, 3, 3, seed=1)))
    assert (bool(verdict), verdict.kind) == (False, "differs")
    assert verdict.findings
    Path("bad.rules").write_text(WRONG_RULE)
    (rule,) = tensormend.verify_rules("bad.rules")["rules"]
    assert (rule["name"], rule["verdict"]) == ("swap", "refuted")


def test_a_session_gives_new_arrays_for_any_layout(plan):
    session = tensormend.Session(plan)
    assert session.inputs == {"x": (np.float32, (9, 40)), "rows": (np.int64, (2,))}
    first = session.run(FEED)
    other = FEED | {"x": normal(40, 9).T}
    assert_close(session.run(other), expected(other))
    assert_close(first, expected(FEED))


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": FEED["x"]}, "'rows' is missing"),
        (FEED | {"w": 1}, "no input 'w'"),
        (FEED | {"x": normal(9, 41)}, r"must be float32\[9, 40\], not float32\[9, 41\]"),
        (FEED | {"x": FEED["x"].astype(">f4")}, "must be float32"),
        (FEED | {"rows": np.array([9, 0])}, "index"),
    ],
)
def test_a_session_refuses_bad_inputs_and_goes_on(plan, feed, message):
    session = tensormend.Session(plan)
    with pytest.raises(tensormend.InputError, match=message):
        session.run(feed)
    assert_close(session.run(FEED), expected(FEED))


def test_a_session_takes_an_overridable_initializer_for_one_run():
    text = "g (float[4] x, float[4] gain) => (float[4] y) { y = Mul(x, gain) }"
    tensormend.compile(parse(text, gain=np.ones(4, np.float32)), "gain.plan", time_limit=10)
    session = tensormend.Session("gain.plan")
    assert (list(session.inputs), list(session.optional_inputs)) == (["x"], ["gain"])
    x = normal(4)
    np.testing.assert_array_equal(session.run({"x": x, "gain": x})["y"], x * x)
    np.testing.assert_array_equal(session.run({"x": x})["y"], x)


def test_a_session_refuses_a_damaged_plan_and_a_copy(plan):
    Path("cut.plan").write_bytes(plan.read_bytes()[:-9])
    with pytest.raises(tensormend.InputError, match=r"cut\.plan"):
        tensormend.Session("cut.plan")
    with pytest.raises(TypeError, match="open its plan again"):
        pickle.dumps(tensormend.Session(plan))


def test_a_session_refuses_a_stand_in_for_a_type(plan, monkeypatch):
    monkeypatch.setattr("onnx.helper.tensor_dtype_to_np_dtype", lambda _: np.dtype("float32"))
    with pytest.raises(tensormend.Error, match="the type of 'rows'"):
        tensormend.Session(plan)


def test_threads_that_share_a_session_get_their_own_results(plan):
    session = tensormend.Session(plan)
    feeds = [FEED | {"x": FEED["x"] * n} for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(session.run, feeds))
    for feed, result in zip(feeds, results, strict=True):
        np.testing.assert_array_equal(result["z"], session.run(feed)["z"])


def children(process="self"):
    files = Path(f"/proc/{process}/task").glob("*/children")
    return [child for file in files for child in file.read_text().split()]


def test_another_thread_runs_during_a_search_and_can_interrupt_it(tmp_path, monkeypatch):
    def interrupt():
        while not Path("cache/tensormend/measurements.sqlite").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tensormend.optimize(upsampler(96), "out.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "tmp"]
    assert list((tmp_path / "tmp").iterdir()) == []
    assert children() == []


def test_a_search_ends_with_a_caller_that_is_killed():
    onnx.save(upsampler(96), "a.onnx")
    script = "import tensormend; tensormend.optimize('a.onnx', 'out.onnx', time_limit=20)"
    with subprocess.Popen([sys.executable, "-c", script]) as caller:
        while not Path("cache/tensormend/measurements.sqlite").exists():
            assert caller.poll() is None
            time.sleep(0.01)
        (search,) = children(caller.pid)
        caller.kill()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while ") Z " not in Path(f"/proc/{search}/stat").read_text():
            time.sleep(0.01)
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("other", ["onnx", "onnxruntime", "torch"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_it_works_beside_other_packages_in_any_order(plan, other, ours_first):
    if subprocess.run([sys.executable, "-c", f"import {other}"], check=False).returncode != 0:
        pytest.skip(f"needs {other}: scripts/test-package {other}")
    onnx.save(MIXED, "a.onnx")
    ours = f"""import numpy, tensormend
feed = dict(x=numpy.ones((9, 40), "f"), rows=numpy.array([1, 2]))
y = tensormend.Session({str(plan)!r}).run(feed)["y"]
try: tensormend.Session("a.onnx")
except tensormend.InputError: print("refused")"""
    theirs = {
        "onnx": "import onnx; onnx.checker.check_model('a.onnx', True)",
        "onnxruntime": "import onnxruntime; onnxruntime.InferenceSession('a.onnx')",
        "torch": "import torch; torch.nn.Conv2d(8, 8, 3)(torch.ones(2, 8, 64, 64))",
    }[other]
    steps = [ours, theirs, ours] if ours_first else [theirs, ours, theirs, ours]
    script = "\n".join([*steps, "numpy.save('y', y)"])
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "refused\n" * 2
    wanted = expected(FEED | {"x": np.ones((9, 40), "f")})["y"]
    np.testing.assert_allclose(np.load("y.npy"), wanted, atol=1e-5)


def test_a_session_that_binds_threads_leaves_all_cores_to_a_search(plan):
    onnx.save(conv(), "a.onnx")
    script = f"""import os, tensormend
before = os.sched_getaffinity(0)
tensormend.Session({str(plan)!r})
assert os.sched_getaffinity(0) == before
os.sched_setaffinity(0, {{min(before)}})  # As the import of PyTorch does.
tensormend.optimize("a.onnx", "b.onnx", report="r.json", time_limit=2)"""

    def threads(source, **variables):
        subprocess.run([sys.executable, "-c", source], env=os.environ | variables, check=True)
        return json.loads(Path("r.json").read_text())["target"]["threads"]

    free = threads(script.replace("os.sched_setaffinity", "print"))
    assert threads(script, OMP_PROC_BIND="true") == free


def test_the_session_loads_beside_an_old_openmp():
    library = tensormend.programs.NATIVE / "lib/libtensormend-session.so"
    assert not re.search(rb"OMP_(4\.5|[5-9])", library.read_bytes())


def flags_of(*command):
    text = subprocess.check_output(["tensormend", *command, "--help"], text=True)
    return set(re.findall(r"^ +(?:-\w, +)?--([\w-]+)", text, re.MULTILINE))


@pytest.mark.parametrize(
    ("command", "known"),
    [
        ("optimize", options.OptimizeOptions),
        ("compile", options.CompileOptions),
        ("verify", options.VerifyOptions),
        ("verify-rules", options.RuleOptions),
    ],
)
def test_each_option_of_a_command_is_a_keyword(command, known):
    plurals = {"inputs": "input", "input_shapes": "input-shape"}
    keywords = {plurals.get(name, name.replace("_", "-")) for name in known.__annotations__}
    assert keywords == flags_of(command) - {"help", "quiet", "verbose", "json"}


def test_each_command_that_needs_a_runtime_gets_the_installed_one():
    listing = subprocess.check_output(["tensormend", "--help"], text=True)
    commands = re.findall(r"^  (\w[\w-]*) ", listing.partition("SUBCOMMANDS")[2], re.MULTILINE)
    assert {name for name in commands if "ort-library" in flags_of(name)} == programs.USING_ORT


def test_the_package_has_its_version_types_and_notices():
    printed = subprocess.check_output(["tensormend", "--version"], text=True)
    assert printed.split() == ["tensormend", tensormend.__version__]
    assert Path(tensormend.__file__).with_name("py.typed").exists()
    notices = (programs.NATIVE / "NOTICES.txt").read_text()
    assert all(name in notices for name in ["libz3", "onednn", "Permission is hereby granted"])


def test_the_programs_need_no_library_of_the_build_environment():
    for file in [*programs.NATIVE.glob("bin/*"), *programs.NATIVE.glob("lib/*")]:
        found = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", file], text=True))
        outside = {Path(path).name.split(".")[0] for path in found if "_native" not in path}
        assert outside <= {"libc", "libm", "libdl", "libpthread", "librt"}, file
