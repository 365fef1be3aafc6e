#pragma once

#include <optional>

#include "base/digest.h"
#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// Of what a node does with the values that it reads, whatever they and its results are called. Two
/// nodes of one opset with the same digest give the same results from the same values. Empty for a
/// node that may not: a random or opaque one, or one with such a node in a subgraph.
std::optional<Digest> operation_digest(const Node& node);

Digest digest_of(const StoredTensor& tensor);

}  // namespace tensormend::onnx_io
