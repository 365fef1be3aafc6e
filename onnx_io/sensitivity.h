#pragma once

#include "mltp/tensor.h"
#include "onnx_io/model.h"

// Some operators are sensitive: a rounding error in their operand changes their result by far more,
// as for the square root of -1e-7, or the floor of 0.9999999. This analysis follows each such
// operand backwards, and finds the values whose rounding a rewrite must not change.

namespace tensormend::onnx_io {

struct SensitivityAnalysis {
  Sensitivities sensitivities;  ///< Of the values in subgraphs too.
  /// By the name of a node's output. A value without an entry has `Exactness::Tolerance`.
  std::unordered_map<std::string, Exactness> exactness;
};

/// Analyzes `model`, starting from its `output_sensitivities`. Values whose rows are packed from
/// several batch items are at least `Exactness::Isolated`.
SensitivityAnalysis analyze_sensitivity(const Model& model);

/// Returns whether `program` adds data of different positions and cancels it again, as Toom-Cook
/// and Strassen do. An output then gets rounding error from inputs that it does not depend on.
bool mixes_positions(const Tensor& program);

/// Returns whether a value that requires `exactness` may be computed by the rewrite `program`.
bool permits_rewrite(Exactness exactness, const Tensor& program);

}  // namespace tensormend::onnx_io
