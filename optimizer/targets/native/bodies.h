#pragma once

#include "optimizer/targets/native/kernel_builder.h"

// Kernels for the branches of If and the bodies of Loop. Each that has a convolution or a matrix
// product is compiled as a model of its own, on the data that reaches it. So its kernels are
// checked and raced even if the test data takes the other branch.

namespace tensormend::native {

/// Of the model's products, at any depth.
double share_in_bodies(const onnx_io::Graph& graph);

/// Makes a library of one body, within the budget of the context that it is given.
using CompileBody =
    std::function<std::pair<ModelWithLibrary, Report>(onnx_io::Model, const Context&)>;

/// Adds them to the library that is delivered for the main graph, unless the whole is then wrong
/// or slower.
void add_bodies(Delivery& delivery, const Prepared& prepared, Validator& validator,
                const Toolchain& toolchain, const CompileBody& compile);

}  // namespace tensormend::native
