"""Recipes that each add one random node, or a few, to a `Graph`.

A discontinuous operator gets only exact operands, so that any difference behind it is a fault.
"""

import noise
import numpy as np
from graph import ORT_DOMAIN, InvalidNodeError

INTEGERS = (np.int32, np.int64)
NUMBERS = (np.float32, *INTEGERS)
ALL_TYPES = (*NUMBERS, np.bool_)
RECIPES = []


def recipe(op_types):
    """Registers the function once for each of the space-separated `op_types`."""

    def register(function):
        RECIPES.extend((op_type, function) for op_type in op_types.split())
        return function

    return register


def add_indices(g, *values):
    return g.add_constant(values, np.int64)


def pick_partner(g, x, is_exact=False):
    """Returns an operand that broadcasts with `x`."""
    if g.generator.random() < 0.5:
        return g.pick((x.dtype,), is_exact=is_exact, accepts=lambda y: y.shapes == x.shapes)
    if x.dtype == np.bool_ or g.generator.random() < 0.4:
        return g.add_input(x.shapes, x.dtype)
    shape = g.choose((), tuple(extent or 1 for extent in x.shape[-2:]))
    return g.add_constant(g.generator.choice([41, 3, -7, 10, 2, 255, 1.1], shape), x.dtype)


def pick_axis(g, x, is_static=False):
    axes = [axis for axis, extent in enumerate(x.shape) if extent or not is_static]
    if not axes:
        raise InvalidNodeError
    return g.choose(*axes)


def pick_features(g, rank=None):
    return g.pick(ranks=[rank] if rank else [2, 3, 4], accepts=lambda x: (x.shape[-1] or 0) >= 8)


def pick_image(g, ranks=(3, 4)):
    return g.pick(ranks=ranks, accepts=lambda x: x.shape[1] and x.shape[1] <= 64)


@recipe("Add Sub Mul Max Min Sum")
def add_arithmetic(g, op_type):
    x = g.pick((np.float32,) if op_type == "Sum" else NUMBERS)
    y = pick_partner(g, x)
    g.add_node(op_type, x, y).is_non_negative = op_type == "Mul" and x is y


@recipe("Div Div")
def add_quotient(g, op_type):
    x = g.pick()
    divisor = g.add_constant(g.choose(41, 3, 10, 255, 7, 0.1))
    quotient = g.add_node(op_type, x, g.choose(divisor, divisor, g.add_input(x.shapes)))
    if quotient.is_exact:
        g.add_node("Cast", quotient, to=7)


@recipe("Abs Neg Relu Identity")
def add_exact_function(g, op_type):
    g.add_node(op_type, g.pick(NUMBERS if op_type in ("Abs", "Neg") else (np.float32,)))


@recipe("Clip PRelu LeakyRelu")
def add_rectifier(g, op_type):
    parameters = {"Clip": [-0.5, 6], "PRelu": [0.3], "LeakyRelu": []}[op_type]
    g.add_node(op_type, g.pick(), *map(g.add_constant, parameters))


@recipe("Elu Erf Gelu HardSigmoid HardSwish Sigmoid Softplus Swish Tanh")
def add_activation(g, op_type):
    g.add_node(op_type, g.pick(), noise=noise.get_activation_noise)


@recipe("Cos Sin")
def add_periodic_function(g, op_type):
    g.add_node(op_type, g.pick(is_exact=True), noise=noise.get_activation_noise)


@recipe("Exp Log Reciprocal Sqrt")
def add_sensitive_function(g, op_type):
    x = g.pick(accepts=lambda x: x.is_exact or x.is_non_negative)
    error = {"Exp": noise.get_relative_noise, "Log": noise.get_activation_noise}.get(op_type)
    y = g.add_node(op_type, x, noise=error)
    if op_type == "Exp":
        g.add_node("Log", y, noise=noise.get_activation_noise)


@recipe("Pow")
def add_power(g, op_type):
    x, other = g.pick(is_exact=True), g.add_constant(g.choose(2, 3, 0.5, 10, -1, 5))
    g.add_node(op_type, *g.choose((x, other), (other, x)), noise=noise.get_power_noise)


@recipe("Sub")
def add_difference_of_products(g, op_type):
    x = g.pick(is_exact=True)
    y = g.add_node("Abs", x)
    g.add_node("Sqrt", g.add_node(op_type, g.add_node("Mul", x, x), g.add_node("Mul", y, y)))


@recipe("Equal Greater GreaterOrEqual Less LessOrEqual")
def add_comparison(g, op_type):
    x = g.pick(NUMBERS, is_exact=True)
    g.add_node(op_type, x, pick_partner(g, x, is_exact=True))


@recipe("And Or Xor Not")
def add_logic(g, op_type):
    x = g.pick((np.bool_,))
    g.add_node(op_type, x, *([] if op_type == "Not" else [pick_partner(g, x)]))


@recipe("IsNaN")
def add_nan_test(g, op_type):
    g.add_node(op_type, g.pick(is_exact=True))


@recipe("Where")
def add_selection(g, op_type):
    x = g.pick(NUMBERS)
    g.add_node(op_type, g.add_input(x.shapes, np.bool_), x, pick_partner(g, x))


@recipe("Cast Cast")
def add_cast(g, op_type):
    x = g.pick(ALL_TYPES, is_exact=True)
    y = g.add_node(op_type, x, to=g.choose(1, 6, 7, 9, 10))
    if y.dtype == np.float16:
        g.add_node(op_type, y, to=1)


@recipe("Conv Conv Conv Conv Conv Conv Conv ConvTranspose")
def add_convolution(g, op_type):
    x = pick_image(g)
    channels, rank = x.shape[1], x.rank - 2
    size, filters = g.choose(3, 3, 3, 1, 5, 7 if rank == 1 else 2), g.choose(16, 16, 8, 5)
    group = g.choose(1, 1, 1, channels)
    shape = (filters if group == 1 else channels, channels // group, *[size] * rank)
    if op_type == "ConvTranspose":
        shape, group = (channels, filters, *shape[2:]), 1
    weights = g.add_weights(*shape, scale=np.prod(shape[1:]) ** -0.5)
    bias = g.choose(None, g.add_weights(shape[op_type == "ConvTranspose"]))
    attributes = {
        "pads": g.choose([size // 2] * 2 * rank, [size - 1] * rank + [0] * rank),
        g.choose("strides", "dilations"): [g.choose(1, 1, 1, 2)] * rank,
    }
    g.add_node(op_type, x, weights, bias, noise=noise.get_mutant_noise, group=group, **attributes)


@recipe("Add")
def add_mask(g, op_type):
    x = pick_image(g)
    shapes = [(shape[0], 1, *shape[2:]) for shape in x.shapes]
    fill = g.choose(-1e4, -1e7)
    mask = g.add_input(shapes, generate=lambda shape: fill * (g.generator.random(shape) < 0.02))
    g.add_node(op_type, x, mask)


@recipe("Conv Conv")
def add_energy(g, op_type):
    """A local energy is non-negative, and exactly zero in a zero region."""
    x = g.pick(ranks=(3, 4), is_exact=True, accepts=lambda x: (x.shape[1] or 99) <= 64)
    weights = g.add_constant(g.generator.uniform(0, 0.01, (16, x.shape[1], *[3] * (x.rank - 2))))
    energy = g.add_node(op_type, g.add_node("Mul", x, x), weights, noise=noise.get_isolated_noise)
    energy.is_non_negative = True
    g.add_node("Sqrt", energy)


@recipe("Conv AveragePool ReduceMean")
def add_count(g, op_type):
    """Counts and their means are exact, and so is a comparison with them."""
    image = pick_image(g)
    mask, window = g.add_node("Cast", g.add_input(image.shapes, np.bool_), to=1), image.rank - 2
    if op_type == "Conv":
        count = g.add_node(
            op_type, mask, g.add_constant(np.ones((16, *mask.shape[1:2], *[3] * window)))
        )
    elif op_type == "AveragePool":
        count = g.add_node(op_type, mask, kernel_shape=[g.choose(3, 5)] * window)
    else:
        count = g.add_node(op_type, mask, add_indices(g, 1))
    g.add_node("GreaterOrEqual", count, g.add_constant(np.median(count.arrays[0][0])))
    count.is_exact = False


@recipe("MatMul MatMul MatMul Gemm Einsum FusedMatMul")
def add_matmul(g, op_type):
    x = pick_features(g, {"Gemm": 2, "Einsum": 3}.get(op_type))
    width = g.choose(128, 16, 9) if x.shape[-1] >= 128 else g.choose(16, 9)
    weights = g.add_weights(x.shape[-1], width, scale=x.shape[-1] ** -0.5)
    attributes = {
        "Einsum": {"equation": "btc,cd->btd"},
        "FusedMatMul": {"alpha": 0.3, "domain": ORT_DOMAIN},
        "Gemm": {"alpha": 0.7},
    }.get(op_type, {})
    g.add_node(op_type, x, weights, noise=noise.get_mutant_noise, **attributes)


@recipe("ReduceMax ReduceMean ReduceSum CumSum")
def add_reduction(g, op_type):
    x = g.pick(NUMBERS if op_type == "CumSum" else (np.float32,))
    error = noise.get_sum_noise if op_type != "ReduceMax" and x.dtype == np.float32 else None
    axis = pick_axis(g, x)
    if op_type == "CumSum":
        flags = {"exclusive": g.choose(0, 1), "reverse": g.choose(0, 1)}
        g.add_node(op_type, x, g.add_constant(axis, np.int64), noise=error, **flags)
    else:
        g.add_node(op_type, x, add_indices(g, axis), noise=error, keepdims=g.choose(0, 1))


@recipe("AveragePool MaxPool GlobalAveragePool GlobalMaxPool")
def add_pool(g, op_type):
    x = pick_image(g)
    rank, attributes = x.rank - 2, {}
    if not op_type.startswith("Global"):
        attributes = {
            "kernel_shape": [g.choose(2, 3)] * rank,
            "strides": [g.choose(1, 2)] * rank,
            "pads": [g.choose(0, 1)] * 2 * rank,
            "ceil_mode": g.choose(0, 0, 1),
        }
    error = noise.get_maximum_noise if "Max" in op_type else noise.get_mutant_noise
    g.add_node(op_type, x, noise=error, **attributes)


@recipe("Softmax LogSoftmax")
def add_softmax(g, op_type):
    x = g.pick()
    g.add_node(op_type, x, noise=noise.get_norm_noise, axis=pick_axis(g, x))


@recipe("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def add_feature_norm(g, op_type):
    x = pick_features(g)
    g.add_node(op_type, x, g.add_weights(x.shape[-1]), noise=noise.get_norm_noise)


@recipe("BatchNormalization GroupNormalization InstanceNormalization")
def add_channel_norm(g, op_type):
    x = pick_image(g)
    parameters = [g.add_weights(x.shape[1]) for _ in range(2)]
    if op_type == "BatchNormalization":
        parameters += [g.add_weights(x.shape[1]), g.add_constant(np.full(x.shape[1], 0.7))]
    attributes = {"num_groups": 2} if op_type == "GroupNormalization" else {}
    g.add_node(op_type, x, *parameters, noise=noise.get_norm_noise, **attributes)


@recipe("Concat Flatten Transpose Split Trilu")
def add_rearrangement(g, op_type):
    x = g.pick(ALL_TYPES)
    attributes = {"axis": pick_axis(g, x)}
    if op_type == "Transpose":
        attributes = {"perm": g.generator.permutation(x.rank).tolist()}
    elif op_type == "Split":
        attributes |= {"num_outputs": 2, "output_count": 2}
    elif op_type == "Trilu":
        attributes = {"upper": g.choose(0, 1)}
    g.add_node(op_type, x, *([pick_partner(g, x)] if op_type == "Concat" else []), **attributes)


@recipe("Expand Reshape Slice Squeeze Tile Unsqueeze")
def add_view(g, op_type):
    x = g.pick(ALL_TYPES)
    axis = pick_axis(g, x)
    if op_type == "Squeeze":
        x = g.add_node("Slice", x, *(add_indices(g, index) for index in (0, 1, axis)))
    lists = {
        "Expand": [[2, *[1] * x.rank]],
        "Reshape": [g.choose([0, -1], [0, 0, -1], [0, 2, -1])],
        "Slice": [*g.choose(([1], [2**62]), ([0], [-1]), ([-3], [99])), [axis], [g.choose(1, 2)]],
        "Squeeze": [[axis]],
        "Tile": [[1 + (other == axis) for other in range(x.rank)]],
        "Unsqueeze": [[axis]],
    }[op_type]
    g.add_node(op_type, x, *(add_indices(g, *values) for values in lists))


@recipe("DepthToSpace SpaceToDepth")
def add_shuffle(g, op_type):
    g.add_node(op_type, pick_image(g, [4]), blocksize=2)


@recipe("Pad")
def add_padding(g, op_type):
    x = g.pick(ranks=(2, 3, 4))
    before, after = ([0] * (x.rank - 1) + [g.choose(0, 1, 2)] for _ in range(2))
    fill = g.choose(None, g.add_constant(g.choose(1.5, -1e9)))
    mode = "constant" if fill else g.choose("constant", "edge", "reflect")
    g.add_node(op_type, x, add_indices(g, *before, *after), fill, mode=mode)


@recipe("Resize")
def add_resize(g, op_type):
    mode = g.choose("nearest", "linear", "cubic")
    scales = g.add_constant([1, 1, *[g.choose(2, 2, 1.5)] * 2])
    error = None if mode == "nearest" else noise.get_tensor_noise
    g.add_node(op_type, pick_image(g, [4]), None, scales, noise=error, mode=mode)


@recipe("Gather GatherElements")
def add_lookup(g, op_type):
    x = g.pick(ALL_TYPES)
    axis = pick_axis(g, x, is_static=True)
    shapes = x.shapes if op_type == "GatherElements" else ("T",)
    limit = x.shape[axis]
    indices = g.add_input(
        shapes, g.choose(*INTEGERS), lambda shape: g.generator.integers(-limit, limit, shape)
    )
    g.add_node(op_type, x, indices, axis=axis)


@recipe("ConstantOfShape Range")
def add_generated_tensor(g, op_type):
    shape = g.add_node("Shape", g.pick())
    sizes = [shape]
    if op_type == "Range":
        sizes.append(g.add_node("Gather", shape, g.add_constant(-1, np.int64)))
        g.add_node(op_type, g.add_constant(0, np.int64), sizes[1], g.add_constant(1, np.int64))
    else:
        g.add_node(op_type, shape)
    for size in sizes:
        size.is_constant = True  # No other recipe may take a shape for data.


@recipe("DFT STFT")
def add_fourier_transform(g, op_type):
    x = g.add_input(("N", 64, 1))
    frames = [g.add_constant(8, np.int64), g.add_weights(16)] if op_type == "STFT" else []
    g.add_node(op_type, x, *frames, noise=noise.get_tensor_noise, onesided=1)
