#pragma once

#include <array>
#include <span>

#include "base/array.h"

namespace tensormend {

/// Across a rounding step, a difference in the last digit can become a whole step. So two right
/// results differ, and what can be asked is that one is no further from the unrounded function than
/// the other, and not much closer, as it is if a step is missing. This gathers that over several
/// samples.
class RoundingCheck {
 public:
  /// False if the sample cannot be judged so: an output is not finite, its integers differ, or it
  /// is far off on its own. `unsaturated` may be empty. It has the outputs of
  /// `with_float_products`, whose distance from `unrounded` is what the rounding steps must cause.
  bool add(std::span<const Array> actual, std::span<const Array> original,
           std::span<const Array> unrounded, std::span<const Array> unsaturated);

  /// Both errors are random, so the fewer numbers there are, the more they may differ.
  [[nodiscard]] bool passes() const;
  /// See `Distance::from_unrounded`.
  [[nodiscard]] std::array<double, 2> means() const;

 private:
  struct Sums {
    std::array<double, 2> norms{};
    std::array<double, 2> peaks{};
    double expected_norm = 0;  ///< Of the unsaturated outputs.
    double elements = 0;
  };
  std::vector<Sums> outputs_;
  int samples_ = 0;
};

}  // namespace tensormend
