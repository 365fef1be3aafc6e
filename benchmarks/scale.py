"""The time and memory of `optimize` on long graphs and on a model of 3 GB."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from speedups import run_and_watch

FLOAT = onnx.TensorProto.FLOAT


def save(
    path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], shape: list[int]
) -> None:
    ends = [[helper.make_tensor_value_info(n, FLOAT, shape)] for n in ("v0", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "scale", ends[0], ends[1], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def long_graph(path: Path, count: int) -> None:
    """Blocks of five nodes: one to fold, one to remove, and a convolution to search."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(count // 5):
        weights.append(
            numpy_helper.from_array(random.normal(0, 0.03, (4, 4, 3, 3)).astype("f"), f"w{i}")
        )
        nodes += [
            helper.make_node("Neg", [f"w{i}"], [f"n{i}"]),
            helper.make_node("Conv", [f"v{i}", f"n{i}"], [f"c{i}"], pads=[1] * 4),
            helper.make_node("Identity", [f"c{i}"], [f"i{i}"]),
            helper.make_node("Tanh", [f"i{i}"], [f"t{i}"]),
            helper.make_node("Add", [f"t{i}", "v0"], [f"v{i + 1}"]),
        ]
    save(path, nodes, weights, [1, 4, 8, 8])


def large_model(path: Path) -> None:
    """Twelve layers of 268 MB in external data, each with a Transpose to fold."""
    width, random = 8192, np.random.default_rng(0)
    nodes, weights = [], []
    with path.with_suffix(".bin").open("wb") as data:
        for i in range(12):
            weight = onnx.TensorProto(name=f"w{i}", data_type=FLOAT, dims=[width, width])
            weight.data_location = onnx.TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=path.with_suffix(".bin").name)
            weight.external_data.add(key="offset", value=str(data.tell()))
            for _ in range(8):
                ((random.random((width // 8, width), np.float32) - 0.5) / 32).tofile(data)
            weights.append(weight)
            nodes += [
                helper.make_node("Transpose", [f"w{i}"], [f"t{i}"]),
                helper.make_node("MatMul", [f"v{i}", f"t{i}"], [f"m{i}"]),
                helper.make_node("Tanh", [f"m{i}"], [f"v{i + 1}"]),
            ]
    save(path, nodes, weights, [1, width])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True)
    parser.add_argument("--models", type=Path, required=True, help="needs 7 GB of room")
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    print("| Model | Time, s | Memory, MB |\n|---|--:|--:|")
    for name, nodes in [("5,000 nodes", 5_000), ("50,000 nodes", 50_000), ("3.2 GB", 0)]:
        with tempfile.TemporaryDirectory(dir=arguments.models) as folder:
            source = Path(folder) / "in.onnx"
            long_graph(source, nodes) if nodes else large_model(source)
            command = ["optimize", str(source), f"{folder}/out.onnx", "--cache", folder, "--quiet"]
            seconds, memory = run_and_watch([arguments.binary, *command])
        print(f"| {name} | {seconds:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
