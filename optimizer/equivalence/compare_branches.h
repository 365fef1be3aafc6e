#pragma once

#include "optimizer/equivalence/compare.h"

namespace tensormend {

/// Runs two models, which agree on their test data, at the further shapes and on the further data
/// that reach the branches of their Ifs. The shapes of `options` are only where it starts.
///
/// They are *undecided* if a branch has never run, unless both have it unchanged or its condition
/// is a constant. They are *close* if nothing is found against them.
Comparison compare_branches(const onnx_io::Model& a, const onnx_io::Model& b,
                            const OnnxRuntime& runtime, const Options& options);

}  // namespace tensormend
