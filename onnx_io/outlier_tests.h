#pragma once

#include <map>
#include <span>

#include "onnx_io/import.h"

// A mutant that mixes positions gives each output the rounding error of the largest input in its
// tile. So it is wrong beside an outlier, such as a fill value, and the correction is to run the
// original. The test works on the *energy* of each position: its sum of squares over the channels.

namespace tensormend::onnx_io {

/// The test of one value. The energies are pooled into windows by their maximum. It fails if the
/// reference of a window exceeds it by over `kMaxEnergyRatio`.
struct OutlierTest {
  /// A magnitude ratio of 724. An 8-bit image stays under it, and a mutant's error of about 1e-6
  /// stays near 1e-3, which is the default tolerance of a single element.
  static constexpr float kMaxEnergyRatio = 0x1p19F;
  /// What a window of zeros counts as, so that it passes beside magnitudes up to 8192.
  static constexpr float kEnergyOfZeros = 0x1p7F;
  /// A signal also fails if it has a gap: all windows that are this factor under the largest are
  /// also `kMaxEnergyRatio` under it, and some are not zero. That finds a fill value within
  /// silence.
  static constexpr float kPeakEnergyRatio = 0x1p7F;

  Shape channel_axes;  ///< In increasing order. All other axes enumerate positions.
  /// Window j covers the positions within `window_stride - 1` of `j * window_stride`. That is
  /// enough elements for none to be small by chance, as a single sample is at a zero crossing.
  int64_t window_stride = 1;
  /// The reference is the maximum of the windows within this distance, or of all if it is zero. A
  /// signal may fade by any factor, so it has a distance.
  int64_t reference_radius = 0;
};

/// By the name of the tested value.
using OutlierTests = std::map<std::string, OutlierTest>;

/// Returns the tests that guard the values `mixed_values`, which mutants that mix positions
/// compute. Each path is followed backwards through the nodes for which `is_transparent` holds, and
/// ends in a tested value, or at a LayerNormalization, which gives all positions one scale.
OutlierTests find_outlier_tests(const Import& import, std::span<const std::string> mixed_values,
                                const std::vector<bool>& is_transparent);

}  // namespace tensormend::onnx_io
