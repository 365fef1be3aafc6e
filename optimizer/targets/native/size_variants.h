#pragma once

#include "optimizer/targets/native/kernel_builder.h"

namespace tensormend::native {

/// The best kernels change with size: Toom-Cook loses on small images, and one row is no matrix. So
/// for each further size that the user has named, the parts are scheduled anew, with and without
/// their mutants. A variant that wins there joins the attempt's library. It runs from where a
/// bisection between the two sizes finds it ahead. Returns a note on each.
std::vector<std::string> add_size_variants(Attempt& attempt, const onnx_io::Import& import,
                                           const Survey& survey, Validator& validator,
                                           const Context& context);

}  // namespace tensormend::native
