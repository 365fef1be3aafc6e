#pragma once

#include "onnx_io/import.h"

namespace tensormend {

inline constexpr std::string_view kStructure = "structure";

/// Where the weights of a product have a structure, its lowering computes them from fewer numbers,
/// which become weights of their own. Steps then see the structure, and a proof holds for all
/// weights that have it. docs/method.md lists the structures, and how closely they must hold.
void expose_structured_weights(onnx_io::Import& import);

}  // namespace tensormend
