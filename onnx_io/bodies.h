#pragma once

#include "onnx_io/dataflow.h"

// The branch of an If or the body of a Loop as a model of its own, and the way back.

namespace tensormend::onnx_io {

/// The values that it takes from the graphs around it.
std::vector<std::string> captured_by(const Graph& body);

/// Those of `constants` that the body captures are its initializers, and the other captured values
/// are inputs after its own. No input has a shape, since one run says nothing of the next.
Model body_as_model(const Model& outer, const Graph& body,
                    const std::unordered_map<std::string, Array>& constants);

/// Gives `body`, which is in `outer`, the nodes of `changed`, which was made from that model. The
/// functions come along, and each new value gets a name that no scope has.
void replace_body(Model& outer, Graph& body, Model changed);

}  // namespace tensormend::onnx_io
