#pragma once

#include <string>
#include <unordered_map>

#include "onnx_io/dataflow.h"
#include "optimizer/cleanup/cleanup.h"

namespace tensormend {

/// Nodes and initializers that no output depends on. An opaque node stays, since it may have
/// effects.
int remove_dead(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context);

/// Identities, equal initializers, and equal pure nodes with the same inputs.
int merge_duplicates(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context);

/// Nodes whose results are known ahead of time, where storing those takes no more room than what
/// they replace, and arithmetic on shapes as far as it holds for all of them.
int fold_constants(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context);

/// Batch norm into the weights of the Conv, ConvTranspose or Gemm before it, if nothing else reads
/// those weights or that result.
int fold_batch_norm(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context);

/// Denormal weights of products become 2^-80, with their signs, if others of their tensor are far
/// larger. Many processors multiply them a hundred times more slowly.
int raise_denormals(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context);

/// Other passes then need to know of one kind of constant only. Returns how many it moved.
int constants_to_initializers(onnx_io::Model& model);

/// The numeric initializers that no caller can override.
std::unordered_map<std::string, Array> constants_of(const onnx_io::Model& model);

/// The values that must keep their names: outputs, and those that subgraphs read.
onnx_io::NameSet pinned_names(const onnx_io::Graph& graph);

/// Adds an initializer under a name like `stem` that is not in `taken`, and returns that name.
std::string add_constant(onnx_io::Model& model, onnx_io::NameSet& taken, const std::string& stem,
                         const Array& array);

}  // namespace tensormend
