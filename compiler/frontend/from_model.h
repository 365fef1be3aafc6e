#pragma once

#include <span>

#include "compiler/ir/graph.h"
#include "onnx_io/import.h"

namespace tensormend::native {

/// The graph of a model, in which programs compute some of its values, as in `onnx_io::splice`.
/// Nodes with neither a lowering nor a native operator become parts for ONNX Runtime. The
/// values that a replacement needs to be finite are watched.
///
/// Throws InputError unless the inputs and outputs are tensors of numbers, with static shapes.
Graph graph_of(const onnx_io::Import& import, std::span<const NamedTensor> replacements = {});

/// For each node, whether it can be among kernels: it has stages, or only tells the shape of a
/// value that has.
std::vector<bool> nodes_with_kernels(const onnx_io::Import& import);

/// Whether kernels compute all of a dynamic model, from its inputs' extents.
bool is_wholly_native(const onnx_io::Import& import);

/// The float32 inputs from which a NaN can reach a node that `treats_nan_its_own_way`. They are
/// watched too.
std::vector<std::string> inputs_before_maxima(const onnx_io::Import& import);

/// One launch, in which ONNX Runtime runs the model as it is. The ports give names, types and
/// shapes.
Graph graph_on_ort(const onnx_io::Model& model, std::span<const Port> inputs,
                   std::span<const Port> outputs);

}  // namespace tensormend::native
