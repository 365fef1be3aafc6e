#pragma once

#include "compiler/frontend/operator_site.h"

// ONNX operators that the IR cannot express, as stages.

namespace tensormend::native {

std::span<const NativeOperator> native_operators();

/// Adds a node's stages to the site's graph, and gives the values of its outputs, as
/// `NativeOperator::lower` does. Those have the outputs' types.
std::vector<size_t> lower_natively(const NativeOperator& entry, OperatorSite site);

/// ONNX leaves open what a maximum does with a NaN, and ONNX Runtime's answer goes by the order in
/// which its kernel reads. Whether a node's stages may answer otherwise.
bool treats_nan_its_own_way(const onnx_io::Node& node, const onnx_io::Import& import);

}  // namespace tensormend::native
