#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "base/array.h"

namespace tensormend {

/// How far some outputs are from the expected ones. Each figure is the worst over the outputs.
struct Distance {
  double norm = 0;  ///< |actual - expected| / |expected|, in the 2-norm.
  double peak = 0;  ///< The same in the maximum norm, which catches a wrong border.
  size_t output = 0;
  Position position;  ///< Of the largest difference. Empty if the shapes or types differ.
  bool vacuous =
      false;  ///< Some output is all infinities and NaNs, so that agreement means little.

  /// For a model that rounds in coarse steps, where that was allowed for: the mean distance from
  /// the unrounded function in the 2-norm, first the original's. Zeros otherwise.
  std::array<double, 2> from_unrounded{};

  /// The 2-norm may reach `tolerance`, and the maximum norm ten times that.
  [[nodiscard]] double severity() const { return std::max(norm, peak / 10); }
  [[nodiscard]] bool within(double tolerance) const { return severity() <= tolerance; }
};

/// Infinite for another shape or type, for another integer, and for an infinity or NaN that only
/// one side has. Sentinels such as -1e9 and the other elements are measured apart, each against
/// their own size.
Distance distance(std::span<const Array> actual, std::span<const Array> expected);

}  // namespace tensormend
