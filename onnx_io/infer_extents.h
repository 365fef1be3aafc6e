#pragma once

#include "onnx_io/lower.h"

// Rules for what a node of a dynamic model gives, in terms of its inputs' symbols. Each throws
// IrError if it cannot tell, and may add to the site's premise.

namespace tensormend::onnx_io {

/// Of each output. Empty if the operator has no rule, as those need none whose lowering tells.
std::vector<Extents> infer_extents(const Site& site);

/// The elements of the one output, if the node does arithmetic on shapes.
Indices infer_sizes(const Site& site);

}  // namespace tensormend::onnx_io
