#pragma once

#include "onnx_io/model.h"

// A model that quantizes, or computes in 16 bits, without some or all of its rounding.

namespace tensormend::onnx_io {

/// Has the plain nodes on 16-bit floats compute in float32, as ONNX Runtime does on a CPU. Weights,
/// inputs and outputs keep their types, and a Cast still rounds. Returns how many nodes it changed.
/// It leaves dead nodes behind.
int widen_arithmetic(Model& model);

/// The function that the model approximates: the same weights, scales and saturation, but no
/// activation is rounded to an integer or to 16 bits. Outputs of 16 bits become float32. A value is
/// still rounded where a node reads it that this does not know. Empty for any other model.
std::optional<Model> without_rounding(Model model);

/// Returns `model` with the same rounding to integers, and with its integer products in float32,
/// where they cannot saturate. Empty unless it has quantizers and at least opset 11.
std::optional<Model> with_float_products(Model model);

}  // namespace tensormend::onnx_io
