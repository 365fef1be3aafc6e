#pragma once

#include <span>

#include "mltp/extents.h"

namespace tensormend {

/// A conjunction of conditions, each of the form `index >= 0`. A maximum expresses "or".
class Mask {
 public:
  Mask& require(const Index& non_negative);
  Mask& require(const Mask& other);
  Mask& require_equal(const Index& a, const Index& b);
  Mask& require_inside(std::span<const Index> position, const Extents& shape);

  /// Sorted, and without those that the ranges show to hold.
  [[nodiscard]] const Indices& conditions() const { return conditions_; }
  [[nodiscard]] bool always() const { return conditions_.empty(); }
  /// Whether the ranges show that it holds nowhere.
  [[nodiscard]] bool never() const;
  [[nodiscard]] bool holds(std::span<const int64_t> values) const;
  [[nodiscard]] Mask substitute(std::span<const Index> values) const;
  [[nodiscard]] Mask bind(const Binding& symbols) const;

  auto operator<=>(const Mask&) const = default;

 private:
  Mask& insert(const Index& condition);

  Indices conditions_;
};

}  // namespace tensormend
