#pragma once

#include "mltp/tensor.h"
#include "onnx_io/size_builder.h"

namespace tensormend::onnx_io {

/// A view with symbols, as a Reshape, a Slice, a permutation of digits, or else a Gather of rows by
/// a table that is computed as the model runs.
Value export_dynamic_view(Builder& builder, SizeBuilder& sizes, const Value& x,
                          const tensormend::Node& view);

}  // namespace tensormend::onnx_io
