#pragma once

#include <string>
#include <unordered_map>

#include "onnx_io/model.h"

// What the guards need to put graphs under an If.

namespace tensormend::onnx_io {

/// Smaller constants are shapes and scalars, which fusions look for in their own graph.
inline constexpr size_t kLeastSharedBytes = 1024;

/// Renames reads and definitions, in subgraphs too.
void rename(Graph& graph, const std::unordered_map<std::string, std::string>& names);

/// An If for `model`, without its name and outputs.
Node choice_of(const Model& model, std::string condition, Graph then, Graph otherwise);

/// Moves each large constant that several graphs hold to the main graph. A branch then gets it
/// through a Reshape to its own shape. ONNX Runtime folds that as it loads, which matters: it gives
/// a convolution its fast layout only if the weights are in its own graph.
void store_weights_once(Model& model);

}  // namespace tensormend::onnx_io
