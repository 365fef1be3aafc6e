#pragma once

#include <optional>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// The model with the float32 sums of its main graph done in float64, as far as ONNX Runtime can:
/// reductions, matmuls, softmax and layer norm, but no convolution. Empty if it has none.
std::optional<Model> with_float64_sums(Model model);

}  // namespace tensormend::onnx_io
