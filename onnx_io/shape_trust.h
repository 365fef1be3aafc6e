#pragma once

#include <span>

#include "onnx_io/model.h"

// ONNX's shape rules are not all exact. Some take the first of two extents that broadcast, some
// believe what a subgraph declares, and some round differently from the runtimes.

namespace tensormend::onnx_io {

/// Forms for which the rule and ONNX Runtime's result are known to differ.
bool has_disputed_shape(const Node& node);

/// Whether the rule is known to give the extents that a runtime gives, for all input shapes.
/// `constants` may hold the node's constant inputs.
bool has_trusted_shape(const Node& node, std::span<const StoredTensor> constants);

}  // namespace tensormend::onnx_io
