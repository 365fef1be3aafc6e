#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnx_io/import.h"
#include "onnx_io/outlier_tests.h"

// A proof over the reals says nothing of an infinity or a NaN. Toom-Cook mixes all positions of a
// tile, and a zero that pads a kernel turns an infinity beside it into a NaN. So such a rewrite is
// wrong where its data is not finite, and the correction is to run the original there.

namespace tensormend::onnx_io {

/// Whether a program may give non-finite values at other positions than the nodes that it equals.
/// It cannot if it only moves data around, and multiplies by weights that are only moved around.
bool needs_finite_data(const Tensor& program);

/// Nodes that cannot overflow while the squares of the watched elements are under `kFiniteBound`,
/// and among which no path leaves and comes back.
struct FiniteRegion {
  std::vector<size_t> nodes;
  std::vector<NamedTensor> replacements;  ///< Of values that those nodes compute.
  /// The float32 values from outside that reach a replacement which needs finite data.
  std::vector<std::string> watched;
  /// For the replacements that mix positions. A tested value may enter an earlier region.
  OutlierTests outlier_tests;
};

/// Those with something to watch. A convolutional network has one for about every ten layers.
/// Throws IrError if a replacement that needs finite data is in no region.
///
/// `to_guard_sizes` is for a dynamic import. Each replacement is then in one, and its extents
/// follow from those of the values that enter it.
std::vector<FiniteRegion> finite_regions(const Import& import,
                                         std::span<const NamedTensor> replacements,
                                         bool to_guard_sizes = false);

/// The names of the values that a program reads, without its weights.
std::vector<std::string> inputs_of(const Tensor& program);

}  // namespace tensormend::onnx_io
