#pragma once

#include <span>

#include "onnx_io/import.h"
#include "onnx_io/size_guard.h"
#include "onnx_io/weights.h"

namespace tensormend::onnx_io {

/// `splice`, with each of the `finite_regions` under an If that runs the original nodes unless the
/// watched values are finite and free of outliers. In a dynamic import, it also tests that the
/// replacements are proved for the present sizes, and `wanted` at them. Throws IrError if a
/// replacement cannot be guarded.
Model splice_behind_finite_guards(const Import& import, std::span<const NamedTensor> replacements,
                                  const ConstantValues& values, Folding folding,
                                  const WantedSizes& wanted = {});

/// The model with the original nodes in the place of each such If of its main graph.
Model without_finite_guards(Model model);

}  // namespace tensormend::onnx_io
