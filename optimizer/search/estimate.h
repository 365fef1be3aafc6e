#pragma once

#include "mltp/tensor.h"

namespace tensormend {

/// A program's time from its arithmetic and its memory traffic, on a nominal CPU. Work on weights
/// alone is free. It decides only what is worth measuring, and in which order; it is never compared
/// with a measured time.
double estimate(const Tensor& program);
/// The same for the last operator alone, less the fixed cost of running any operator.
double work_of(const Node& node);

/// Whether it is a convolution that ONNX Runtime runs on the CPU with its channels in blocks.
bool runs_blocked(const Node& node);

}  // namespace tensormend
