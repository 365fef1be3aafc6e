"""Recipes for fused and quantized operators. See operators.py."""

import noise
import numpy as np
from graph import ORT_DOMAIN
from operators import pick_features, recipe


def add_scale(g):
    return g.add_constant(g.choose(0.25, 0.1, 2, 0.037, 41))


def add_zero_point(g, dtype):
    return g.add_constant(g.choose(0, 1, 7, 100), dtype)


def add_small_integers(g, *shape):
    """ONNX Runtime's products saturate on some processors for weights beyond these."""
    return g.add_constant(g.generator.integers(-60, 60, shape), np.int8)


def add_tame_input(g, shape):
    """A softmax of large scores is discontinuous, so attention gets normal numbers in each feed."""
    return g.add_input(shape, generate=g.generator.standard_normal)


@recipe("BiasGelu FastGelu QuickGelu")
def add_fused_activation(g, op_type):
    x = pick_features(g)
    bias = [] if op_type == "QuickGelu" else [g.add_weights(x.shape[-1])]
    g.add_node(op_type, x, *bias, noise=noise.get_activation_noise, domain=ORT_DOMAIN)


@recipe("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def add_skip_norm(g, op_type):
    x = pick_features(g, 3)
    operands = [x, g.add_input(x.shapes), g.add_weights(x.shape[-1])]
    g.add_node(op_type, *operands, noise=noise.get_norm_noise, domain=ORT_DOMAIN)


@recipe("EmbedLayerNormalization")
def add_embedding(g, op_type):
    ids = g.add_input(("N", "T"), np.int32, lambda shape: g.generator.integers(0, 50, shape))
    weights = [g.add_weights(50, 16), g.add_weights(99, 16), None]
    weights += [g.add_weights(16), g.add_weights(16)]
    g.add_node(
        op_type,
        ids,
        None,
        *weights,
        noise=noise.get_tensor_noise,
        domain=ORT_DOMAIN,
        output_count=2,
    )


@recipe("Attention Attention")
def add_standard_attention(g, op_type):
    heads, length = g.choose(2, "N"), g.choose("T", "N", 5)
    query = add_tame_input(g, (1, heads, length, 8))
    key, value = (add_tame_input(g, (1, heads, "T", 8)) for _ in range(2))
    mask = g.choose(None, None, g.add_input((length, "T"), np.bool_))
    g.add_node(
        op_type, query, key, value, mask, noise=noise.get_tensor_noise, is_causal=g.choose(0, 1)
    )


@recipe("Attention MultiHeadAttention")
def add_contrib_attention(g, op_type):
    x = add_tame_input(g, ("N", "T", 16))
    get_shape = g.choose(
        lambda batch, length: (batch, length),
        lambda batch, length: (batch, length if batch == 1 or op_type != "Attention" else 1),
        lambda batch, length: (batch,),
        lambda batch, length: (g.choose(batch, 3 * batch + 2),),
    )
    shapes = [get_shape(*shape[:2]) for shape in x.shapes]
    mask = g.add_input(
        shapes,
        np.int32,
        lambda shape: (
            g.generator.integers(1, 6, shape)
            * (len(shape) == 1 or np.arange(shape[1]) % 3 != 1)
            * (shape[1:] != (1,))
        ),
    )
    operands = [x, add_tame_input(g, x.shapes), add_tame_input(g, x.shapes), None]
    if op_type == "Attention":
        operands = [x, g.add_weights(16, 48, scale=0.25), g.add_weights(48)]
    attributes = {"num_heads": 2, "unidirectional": g.choose(0, 1), "domain": ORT_DOMAIN}
    g.add_node(op_type, *operands, mask, noise=noise.get_tensor_noise, **attributes)


@recipe("RotaryEmbedding")
def add_rotation(g, op_type):
    x = add_tame_input(g, ("N", g.choose(2, "N"), "T", 8))
    ids = g.add_input(("N", "T"), np.int64, lambda shape: g.generator.integers(0, 50, shape))
    tables = [g.add_weights(50, 4) for _ in range(2)]
    g.add_node(op_type, x, *tables, ids, noise=noise.get_tensor_noise, interleaved=g.choose(0, 1))


@recipe("QuantizeLinear DequantizeLinear")
def add_quantizer(g, op_type):
    parameters = [add_scale(g), add_zero_point(g, g.choose(np.uint8, np.int8))]
    quantized = g.add_node("QuantizeLinear", g.pick(is_exact=True), *parameters)
    if op_type == "DequantizeLinear":
        g.add_node(op_type, quantized, *parameters)


@recipe("DynamicQuantizeLinear")
def add_dynamic_quantizer(g, op_type):
    """ONNX Runtime's range of data with a NaN depends on the NaN's position."""
    x = g.pick(is_exact=True, accepts=lambda x: all(np.isfinite(r[0]).all() for r in x.arrays))
    g.add_node(op_type, x, output_count=3)


@recipe("QLinearAdd QLinearAdd QLinearMul QLinearLeakyRelu QLinearSigmoid")
def add_quantized_elementwise(g, op_type):
    dtype, operands = g.choose(np.uint8, np.int8), []
    shapes = [("N", "T", 32), g.choose(("N", "T", 32), ("N", "T", 1), (32,))]
    for shape in shapes[:: g.choose(1, -1)][: 2 if op_type in ("QLinearAdd", "QLinearMul") else 1]:
        operands += [g.add_input(shape, dtype), add_scale(g), add_zero_point(g, dtype)]
    scale = g.add_constant(1 / 255) if op_type == "QLinearSigmoid" else add_scale(g)
    g.add_node(op_type, *operands, scale, add_zero_point(g, dtype), domain=ORT_DOMAIN)


@recipe("ConvInteger MatMulInteger QLinearConv QLinearMatMul")
def add_integer_product(g, op_type):
    is_conv = "Conv" in op_type
    x = g.add_input(("N", 8, "H", "W") if is_conv else ("N", "T", 32), np.uint8)
    weights = add_small_integers(g, *((16, 8, 3, 3) if is_conv else (32, 16)))
    zero = add_zero_point(g, np.uint8)
    operands = [x, weights, zero]
    if op_type.startswith("QLinear"):
        operands = [x, add_scale(g), zero, weights, g.add_constant(2**-9)]
        operands += [g.add_constant(0, np.int8), add_scale(g), add_zero_point(g, np.uint8)]
    g.add_node(op_type, *operands, **({"pads": [1] * 4} if is_conv else {}))


@recipe("MatMulNBits")
def add_block_product(g, op_type):
    weights = g.add_constant(g.generator.integers(0, 256, (16, 2, 8)), np.uint8)
    operands = [g.add_input(("N", "T", 32)), weights, g.add_weights(32, scale=0.05)]
    attributes = {"K": 32, "N": 16, "bits": 4, "block_size": 16, "domain": ORT_DOMAIN}
    g.add_node(op_type, *operands, noise=noise.get_tensor_noise, **attributes)
