#pragma once

#include <optional>

#include "onnx_io/types.h"

// Fused operators, of ONNX and of ONNX Runtime, written out in plain ones. So whatever works on
// what a graph computes works on them too.

namespace tensormend::onnx_io {

/// The values whose types an expansion needs. None if the model has no such node.
std::vector<std::string> values_of_fused_nodes(const Model& model);

/// Expands the fused float32 nodes of the main graph, and returns how many it replaced. `seen` has
/// the types of those values in one run, and for a body also those of its inputs. A node stays if
/// its expansion would rely on an extent that shape inference does not prove to be constant.
///
/// `release` is the minor version of the ONNX Runtime to follow. Without one, a node also stays if
/// releases differ on it.
int expand_fused_nodes(Model& model, const Types& seen, std::optional<int> release);

}  // namespace tensormend::onnx_io
