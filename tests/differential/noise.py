"""The rounding error that a correct kernel may have, for `Graph.add_node`."""

import numpy as np


def get_relative_noise(run, operands, output):
    """For functions that must keep their relative accuracy down to the subnormal numbers."""
    return 1e-6 * np.abs(output) + np.float32(3e-45)


def get_power_noise(run, operands, output):
    """A whole power of a whole number is exact."""
    is_whole = (operands[0] % 1 == 0) & (output % 1 == 0) & (output != 0) & (np.abs(output) < 2**24)
    return get_relative_noise(run, operands, output) * ~is_whole


def get_activation_noise(run, operands, output):
    """ONNX Runtime's activations have an absolute error, which a gate scales by its operand."""
    return 1e-6 * (np.abs(output) + 1 + np.minimum(np.abs(operands[0]), 10))


def get_sum_noise(run, operands, output):
    """For a multi-linear node, relative to the sum of the magnitudes of each output's own terms."""
    return 2e-6 * np.abs(run([np.abs(x) if x.dtype.kind == "f" else x for x in operands]))


def get_isolated_noise(run, operands, output):
    """For a product whose zeros and signs a later node relies on."""
    return 10 * get_sum_noise(run, operands, output)


def get_mutant_noise(run, operands, output):
    """For a product that a mutant may compute. A zero region may get the error of typical data."""
    own = 20 * get_sum_noise(run, operands, output)
    return own + np.quantile(np.nan_to_num(own), 0.75) / 4


def get_maximum_noise(run, operands, output):
    """ONNX leaves open what a pool does with a NaN, and ONNX Runtime's kernels disagree."""
    return np.where(run([np.isnan(operands[0]).astype(np.float32)]) > 0, np.nan, 0)


def get_tensor_noise(run, operands, output):
    """Relative to the largest magnitude in the first operand or the output."""
    return 1e-5 * max(np.abs(x[np.isfinite(x)]).max(initial=1) for x in (operands[0], output))


def get_norm_noise(run, operands, output):
    """The effect of a rounding error in each element of the first operand, and in the result."""
    x = operands[0]
    signs = np.random.default_rng(0).choice(np.float32([-1e-5, 1e-5]), x.shape)
    changes = [np.abs(run([x + s * signs * x, *operands[1:]]) - output) for s in (1, -1)]
    change = np.maximum(*changes).max(-1, keepdims=True)
    return change + 2e-5 * np.abs(output).max(-1, keepdims=True) + 1e-5
