#pragma once

#include <set>

#include "optimizer/skip/masks.h"

namespace tensormend {

/// A guard must hold the floats among a model's inputs to this size.
inline constexpr float kLargestInput = 1e6F;

/// Interval analysis: a bound on the size of each value's elements, which shows that it is finite.
/// The bounds hold whatever rows of a value are replaced by other rows of it. They assume that the
/// mask of each of `softmaxes` leaves each query a finite score, and has no NaN and no +inf.
class Magnitudes {
 public:
  Magnitudes(const onnx_io::Import& import, const Wiring& wiring,
             std::span<const MaskedSoftmax> softmaxes);

  /// Infinite if none is known.
  [[nodiscard]] double of(const std::string& value) const;

 private:
  [[nodiscard]] double bound_for(const onnx_io::Node& node) const;
  [[nodiscard]] double of_product(const onnx_io::Node& node) const;
  [[nodiscard]] double of_quotient(const onnx_io::Node& node) const;
  /// Of x / root, if `root` is the root of the mean square of x, and a positive epsilon.
  [[nodiscard]] double of_standardized(const std::string& x, const std::string& root) const;
  [[nodiscard]] double least_of(const std::string& constant) const;
  /// The most elements that a value has along its last axis.
  [[nodiscard]] double row_length(const std::string& value) const;

  const onnx_io::Import& import_;
  const Wiring& wiring_;
  std::set<const onnx_io::Node*> mixers_;
  mutable std::unordered_map<std::string, double>
      bounds_;  // those of constants come when asked for
};

}  // namespace tensormend
