#pragma once

#include <functional>

#include "base/deadline.h"
#include "onnx_io/model.h"

namespace tensormend {

/// Gives `change` each subgraph of an understood node of the main graph, as a model whose nodes are
/// in order. Where it returns true, the node gets that subgraph. Returns whether any did.
///
/// Such a model has only what holds each time that the subgraph runs:
/// - Its own inputs have no shapes, since a loop-carried value may change its shape.
/// - A value from outside is an input, with its static extents if its type is known.
/// - A constant from outside is an initializer. If anything else reads it, it is an output too, so
///   that it does not look as if folding would free its room.
///
/// `change` must keep the inputs and outputs, and give new values names that no scope has.
bool change_subgraphs(onnx_io::Model& model, const Deadline& deadline,
                      const std::function<bool(onnx_io::Model&)>& change);

}  // namespace tensormend
