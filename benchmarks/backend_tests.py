"""Put each model of the ONNX package's backend tests through `optimize`.

Each goes through as it is, and again with all inputs but the first made constant. The result must
pass onnx.checker, and give the expected outputs on ONNX Runtime, wherever the original does.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
GROUPS = ["node", "simple", "pytorch-converted", "pytorch-operator"]


def read_value(path: Path, kind: onnx.TypeProto) -> Any:
    if kind.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_values(folder: Path, stem: str, infos: list[onnx.ValueInfoProto]) -> dict[str, Any]:
    paths = [folder / f"{stem}_{i}.pb" for i in range(len(infos))]
    return {v.name: read_value(path, v.type) for v, path in zip(infos, paths, strict=True)}


def variants(folder: Path) -> Iterator[tuple[str, onnx.ModelProto, dict[str, Any]]]:
    model = onnx.load(folder / "model.onnx")
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    feed = read_values(folder / "test_data_set_0", "input", inputs)
    yield "as it is", model, feed

    frozen = [value for value in inputs[1:] if value.type.HasField("tensor_type")]
    for value in frozen:
        model.graph.initializer.append(numpy_helper.from_array(feed.pop(value.name), value.name))
        if model.ir_version >= 4:
            model.graph.input.remove(value)
    if frozen:
        yield "with constants", model, feed


def matches(actual: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(matches, actual, expected))
    if expected is None or actual is None:
        return actual is expected
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    return bool(np.allclose(actual, expected, rtol=1e-3, atol=1e-6, equal_nan=True))


def gives(path: Path, feed: dict[str, Any], expected: dict[str, Any]) -> bool:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        actual = ort.InferenceSession(path, options).run(list(expected), feed)
    except Exception:  # ONNX Runtime's errors share no base class
        return False
    return matches(actual, list(expected.values()))


def is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def judge(binary: Path, source: Path, feed: dict[str, Any], expected: dict[str, Any]) -> str:
    result = source.with_name("result.onnx")
    options = ["--quiet", "--threads", "1", "--time-limit", "10", "--cache", str(source.parent)]
    run = subprocess.run([binary, "optimize", source, result, *options], check=False)
    if run.returncode != 0:
        return f"FAILED with exit status {run.returncode}"
    if not is_valid(result) and is_valid(source):
        return "FAILED onnx.checker"
    if gives(result, feed, expected):
        return "right"
    return "FAILED on values" if gives(source, feed, expected) else "original not right either"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--data", type=Path, default=DATA, help="onnx 1.22 is the last to ship it")
    parser.add_argument("--only", default="*", help="a pattern for the tests' names")
    arguments = parser.parse_args()

    tally: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "model.onnx"
        for folder in sorted(f for g in GROUPS for f in (arguments.data / g).glob(arguments.only)):
            for variant, model, feed in variants(folder):
                onnx.save(model, source)
                outputs = list(model.graph.output)
                expected = read_values(folder / "test_data_set_0", "output", outputs)
                verdict = judge(arguments.binary, source, feed, expected)
                tally[variant, verdict] += 1
                if verdict.startswith("FAILED"):
                    print(f"{folder.name}, {variant}: {verdict}", flush=True)
    print("| Models | Result | Count |\n|---|---|--:|")
    for (variant, verdict), count in sorted(tally.items()):
        print(f"| {variant} | {verdict} | {count} |")
    return int(not tally or any(verdict.startswith("FAILED") for _, verdict in tally))


if __name__ == "__main__":
    sys.exit(main())
