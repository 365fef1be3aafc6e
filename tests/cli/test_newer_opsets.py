"""Operators whose meaning changes in an opset that Tensormend does not know."""

import numpy as np
import onnx

from models import operators, parse


def test_the_two_orders_of_space_to_depth_are_not_called_equal(tensormend, tmp_path):
    for mode in ("DCR", "CRD"):
        text = f"""g (float[1, 3, 4, 4] x) => (float[1, 12, 2, 2] y) {{
            y = SpaceToDepth<blocksize = 2, mode = "{mode}">(x) }}"""
        onnx.save(parse(text, 28), tmp_path / f"{mode}.onnx")
    assert tensormend("verify", "DCR.onnx", "CRD.onnx", status=3).stdout.startswith("undecided")


def test_a_norm_is_not_folded_into_the_columns_of_a_batched_gemm(optimize):
    text = """g (float[2, 8, 8] x) => (float[2, 8, 8] y) {
        p = Gemm(x, w)  y = BatchNormalization(p, scale, shift, mean, variance) }"""
    statistics = {"scale": (8,), "shift": (8,), "mean": (8,), "variance": np.ones(8, np.float32)}
    result, _, _ = optimize(parse(text, 29, w=(8, 8), **statistics))
    assert operators(result) == "Gemm BatchNormalization"
