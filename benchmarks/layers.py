"""Layers of published architectures as kernel libraries, with and without one of the steps."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from ablation import speedups_with
from libraries import row

Weights = dict[str, np.ndarray]


def random(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(0, math.prod(shape[1:]) ** -0.5, shape)


def fourier_basis(size: int) -> np.ndarray:
    angle = 2 * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(size)) / size
    return np.concatenate([np.cos(angle), -np.sin(angle)])[:, None] * np.hanning(size)


def nnunet_decoder() -> tuple[str, Weights]:
    return (
        """(float[1,64,160,160] x, float[1,32,320,320] skip) => (float[1,32,320,320] y) {
          up = ConvTranspose<strides=[2,2]>(x, u, a)
          both = Concat<axis=1>(up, skip)
          y = Conv<pads=[1,1,1,1]>(both, w, b) }""",
        {"u": random(64, 32, 2, 2), "a": random(32), "w": random(32, 64, 3, 3), "b": random(32)},
    )


def dpt_reassemble() -> tuple[str, Weights]:
    """The second level of DPT's neck, as in Depth Anything's base model."""
    return (
        """(float[1,192,37,37] x) => (float[1,128,74,74] y) {
          up = ConvTranspose<strides=[2,2]>(x, u, a)
          y = Conv<pads=[1,1,1,1]>(up, w) }""",
        {"u": random(192, 192, 2, 2), "a": random(192), "w": random(128, 192, 3, 3)},
    )


def vocos_head() -> tuple[str, Weights]:
    return (
        "(float[1,1026,400] x) => (float[1,1,103168] y) { y = ConvTranspose<strides=[256]>(x, w) }",
        {"w": fourier_basis(1024) / 1024},
    )


def ssim_window() -> tuple[str, Weights]:
    bell = np.exp(-((np.arange(11) - 5) ** 2) / 4.5)
    return (
        "(float[5,3,256,256] x) => (float[5,3,246,246] y) { y = Conv<group=3>(x, w) }",
        {"w": np.tile(np.outer(bell, bell) / bell.sum() ** 2, (3, 1, 1, 1))},
    )


def sincnet_filters() -> tuple[str, Weights]:
    time = np.arange(-125, 126)
    edges = np.geomspace(0.005, 0.5, 81)[:, None]
    low_passes = 2 * edges * np.sinc(2 * edges * time) * np.hamming(251)
    return (
        "(float[1,1,80000] x) => (float[1,80,7975] y) { y = Conv<strides=[10]>(x, w) }",
        {"w": np.diff(low_passes, axis=0)[:, None]},
    )


LAYERS: list[tuple[Callable[[], tuple[str, Weights]], str]] = [
    (dpt_reassemble, "fold"),
    (nnunet_decoder, "fold"),
    (vocos_head, "factor"),
    (ssim_window, "factor"),
    (sincnet_filters, "mirror"),
]


def save(path: Path, graph: str, weights: Weights) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> layer {graph}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where the layers are written")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    print(row("Layer", "Step", "Without it", "With it", "Gain"), "|---|---|--:|--:|--:|", sep="\n")
    for layer, step in LAYERS:
        if arguments.names and layer.__name__ not in arguments.names:
            continue
        path = arguments.models / f"{layer.__name__}.onnx"
        save(path, *layer())
        variants = [[f"--skip={step}"], []]
        without, default = speedups_with(arguments.binary, path, variants, arguments.threads)
        cells = (f"{speedup:.2f}x" for speedup in (without, default, default / without))
        print(row(path.stem, f"`{step}`", *cells), flush=True)


if __name__ == "__main__":
    main()
