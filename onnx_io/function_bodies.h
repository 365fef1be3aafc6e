#pragma once

#include <functional>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

inline constexpr int64_t kFirstIrVersionWithFunctions = 8;

/// Raises the IR version to that, and keeps what the initializers mean.
void allow_functions(Model& model);

/// Puts each local function's nodes in the place of its calls, in subgraphs too, as a runtime does
/// when it loads the model. One with other opsets than the model's stays. Returns how many are
/// gone.
int inline_functions(Model& model);

/// Gives `change` the body of each local function as a model, in that function's own opsets. Where
/// it returns true, the function gets that body, with a Constant for each initializer.
///
/// Inputs and outputs have no types, and must stay as they are. A node that takes an attribute from
/// the caller is opaque. A function that takes a graph that way is left out, since it is unknown
/// which values that graph reads, and so are the parts of a compiled model.
void change_function_bodies(Model& model, const std::function<bool(Model&)>& change);

}  // namespace tensormend::onnx_io
