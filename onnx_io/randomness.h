#pragma once

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// Whether a node is named as one that draws random numbers. Dropout does so only in training mode.
/// An opaque node may do so under any name.
bool is_random(const Node& node);

/// Whether any node is, in subgraphs and functions too.
bool draws_random_numbers(Model model);

/// A copy in which each random operator has a seed, so that the first runs of
/// two sessions draw the same numbers and can be compared.
Model with_fixed_seeds(Model model);

}  // namespace tensormend::onnx_io
