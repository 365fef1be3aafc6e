#pragma once

#include <initializer_list>
#include <ranges>

#include "mltp/index.h"

namespace tensormend {

/// A shape whose extents may have symbols. Each is made `as_extent`.
struct Extents : Indices {
  Extents() = default;
  Extents(std::initializer_list<Index> extents) : Extents(extents.begin(), extents.end()) {}
  template <std::ranges::common_range List>
    requires std::convertible_to<std::ranges::range_value_t<List>, Index>
  Extents(const List& extents) : Extents(std::ranges::begin(extents), std::ranges::end(extents)) {}
  template <std::input_iterator Iterator>
  Extents(Iterator first, const Iterator& last) {
    for (; first != last; ++first) push_back(as_extent(*first));
  }

  [[nodiscard]] bool dynamic() const;
  /// At the symbols' typical values.
  [[nodiscard]] Shape typical() const;
  /// Throws IrError if it is dynamic.
  [[nodiscard]] Shape fixed() const;
  /// The number of elements.
  [[nodiscard]] Index product() const;
  /// Row-major, in elements.
  [[nodiscard]] Extents strides() const;
  [[nodiscard]] Extents bind(const Binding& symbols) const;

  friend bool operator==(const Extents& a, const Extents& b) { return std::ranges::equal(a, b); }
};

/// One variable for each axis, numbered from `first_id`.
Indices coordinates(const Extents& shape, size_t first_id = 0);

/// The digits of `number` in a mixed radix, the most significant first, and the inverse.
Indices to_digits(const Index& number, const Extents& radices);
Index from_digits(std::span<const Index> digits, const Extents& radices);

}  // namespace tensormend
