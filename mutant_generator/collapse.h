#pragma once

#include <vector>

#include "mutant_generator/generator.h"

namespace tensormend {

/// A chain that is linear in its activation, as one convolution and a depth-to-space.
///
///     conv(depth_to_space(conv(x, w1)), w2)  becomes  depth_to_space(conv(x, kernel(w1, w2)))
///
/// The kernel is the chain's response to one-hot inputs, and the bias its response to zero. The
/// mutant is wrong near the border wherever an inner tensor was padded. It loses when the inner
/// tensors are no wider than the outer ones, since the kernel grows with each layer.
std::vector<Mutant> collapse(const Tensor& piece);

}  // namespace tensormend
