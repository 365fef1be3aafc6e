#pragma once

#include <span>

#include "mltp/tensor.h"
#include "onnx_io/builder.h"

namespace tensormend::onnx_io {

/// A patch as Slices and Concats, if straight cuts can part its boxes, and else as one Gather.
Value export_patch(Builder& builder, std::span<const Value> operands, const Patch& patch);

}  // namespace tensormend::onnx_io
