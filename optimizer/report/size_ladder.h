#pragma once

#include <vector>

#include "onnx_io/specialize.h"

namespace tensormend {

/// A few other shapes that the model's dynamic inputs are likely to have, those nearest to `first`
/// ahead: smaller and larger images or sequences, and larger batches. Equal extents stay equal. The
/// model may still refuse some.
std::vector<onnx_io::InputShapes> size_ladder(const onnx_io::Model& model,
                                              const onnx_io::InputShapes& first);

}  // namespace tensormend
