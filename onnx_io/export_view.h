#pragma once

#include "mltp/tensor.h"
#include "onnx_io/builder.h"

namespace tensormend::onnx_io {

/// Any view of `x`, in the cheapest of these forms that fits: a Reshape; a Slice and a Pad; a
/// Transpose and perhaps a Slice; one Gather of rows that are as long as possible, between
/// Transposes. If `x` is `shared` with other views, so is the work of preparing it for a Gather.
Value export_view(Builder& builder, const Value& x, const View& view, bool shared = false);

/// What that form costs if the source is shared, in units of the time to copy an element.
double view_cost(const Shape& source, const View& view, int64_t opset);

}  // namespace tensormend::onnx_io
