"""Uses compiled models as their user would, in their folder, with onnxruntime and numpy alone."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

DATA = dict(np.load("data.npz"))


def load(model, *libraries, **settings):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for library in libraries:
        options.register_custom_ops_library(f"./{library}")
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options)


def check(session, case=""):
    (actual,) = session.run(None, {"x": DATA[f"{case}x"]})
    np.testing.assert_allclose(actual, DATA[f"{case}y"], atol=1e-4, rtol=1e-4)


def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1])


def runs_kernels(model, *libraries, case="", **settings):
    with tempfile.TemporaryDirectory() as folder:
        profile = {"enable_profiling": True, "profile_file_prefix": f"{folder}/profile"}
        session = load(model, *libraries, **profile, **settings)
        check(session, case)
        events = json.loads(Path(session.end_profiling()).read_text())
    return any(event["args"].get("op_name") == "Part0" for event in events)


assert find_spec("tensormend") is None
assert find_spec("onnx") is None

for level in ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"]:
    optimize = {"graph_optimization_level": getattr(onnxruntime.GraphOptimizationLevel, level)}
    assert runs_kernels("fast.onnx", "fast.so", **optimize)
    assert not runs_kernels("fast.onnx", **optimize)
assert not runs_kernels("fast.onnx", "other.so")
assert runs_kernels("fast.onnx", "other.so", "fast.so")
assert runs_kernels("other.onnx", "other.so", "fast.so", case="other_")

for threads in [1, 2, 7]:
    shared = load("fast.onnx", "fast.so", intra_op_num_threads=threads)
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(check, [shared] * 64, ["", "nan_", "", "next_"] * 16))

other = load("other.onnx", "other.so")
try:
    other.run(None, {"x": DATA["other_x"] + 50})
    raise AssertionError("an index outside its table has passed")
except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
    assert "outside a table of 50" in str(error)
check(other, "other_")
check(shared)

turn = load("turn.onnx", "turn.so")
square = np.arange(90_000, dtype=np.float32).reshape(300, 300)
expected = -square.T
binding = turn.io_binding()
binding.bind_cpu_input("x", square)
binding.bind_output("t60", "cpu", 0, np.float32, square.shape, square.ctypes.data)
turn.run_with_iobinding(binding)
np.testing.assert_array_equal(square, expected)

dynamic, original = load("dynamic.onnx", "dynamic.so"), load("original.onnx")
random = np.random.default_rng(0)
sequences = random.standard_normal((4, 100, 256), np.float32)
for call in range(10_000):
    feed = {"x": sequences[: random.integers(5), : random.integers(101)].copy()}
    (actual,) = dynamic.run(None, feed)
    if call < 200:
        np.testing.assert_allclose(actual, original.run(None, feed)[0], atol=1e-6)
    if call == 1000:
        settled = resident_pages()
assert resident_pages() < settled + 500  # A call's data may take 100.

large = {"x": np.ones((64, 1024, 256), np.float32)}
large_pages = large["x"].nbytes // 4096
lean = load("dynamic.onnx", "dynamic.so", enable_cpu_mem_arena=False)
before = resident_pages()
with ThreadPoolExecutor(6) as callers:
    list(callers.map(lambda _: lean.run(None, large)[0].shape, range(12)))
for _ in range(200):
    lean.run(None, {"x": sequences})
assert resident_pages() < before + large_pages // 2

# The flag is set once the part has started to write its output.
options, result = onnxruntime.RunOptions(), np.ones_like(large["x"])
binding = lean.io_binding()
binding.bind_cpu_input("x", large["x"])
binding.bind_output("t60", "cpu", 0, np.float32, result.shape, result.ctypes.data)
with ThreadPoolExecutor(1) as caller:
    for _ in range(50):
        options.terminate = False
        result.flat[0] = 1
        run = caller.submit(lean.run_with_iobinding, binding, options)
        while result.flat[0] == 1 and not run.done():
            pass
        options.terminate = True
        if run.exception():
            break
assert "terminate flag" in str(run.exception())

del shared, other
for _ in range(200):
    check(load("fast.onnx", "fast.so", intra_op_num_threads=2))
assert "fast.so" not in Path("/proc/self/maps").read_text()
print(onnxruntime.__version__)
