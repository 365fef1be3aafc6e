#pragma once

#include <random>

#include "base/array.h"

namespace tensormend::test {

/// Each row is full, padded on the right or the left, has holes or is all zero. A few have other
/// numbers than 0 and 1.
inline Array random_mask(ElementType type, const Shape& shape, std::mt19937& random) {
  const int64_t length = shape.back();
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  int64_t kind = 0;
  int64_t cut = 0;
  return Array::generate(type, shape, [&](int64_t i) {
    const int64_t column = i % length;
    if (column == 0) std::tie(kind, cut) = std::pair(below(12), below(length));
    if (kind == 0) return static_cast<double>(below(4) - 1);
    const bool live = kind < 6    ? column <= cut
                      : kind < 8  ? column >= cut
                      : kind < 10 ? below(2) == 0
                                  : kind == 10;
    return live ? 1.0 : 0.0;
  });
}

}  // namespace tensormend::test
