#pragma once

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

inline constexpr std::string_view kOrtDomain = "com.microsoft";

/// Whether it is one of ONNX Runtime's own quantized operators, whose results' shapes follow from
/// those of their operands. They alone are neither standard nor opaque, and some have kernels.
bool is_quantized_by_ort(const Node& node);

/// Whether some node, in a subgraph too, rounds to integers or multiplies bytes.
bool has_quantizers(const Graph& graph);

/// Whether the model quantizes values or computes in 16 bits.
bool rounds_in_steps(const Model& model);

}  // namespace tensormend::onnx_io
