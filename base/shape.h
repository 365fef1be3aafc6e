#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/integer.h"

namespace tensormend {

using Shape = std::vector<int64_t>;
using Position = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 32;
inline constexpr int64_t kMaxExtent = int64_t{1} << 31;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Whether a tensor of the IR may have this shape.
inline bool is_allowed(std::span<const int64_t> shape) {
  int64_t room = kMaxElements;
  for (const int64_t extent : shape) {
    if (extent < 1 || extent > kMaxExtent) return false;
    room /= extent;
  }
  return room >= 1 && shape.size() <= kMaxRank;
}

inline int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

/// `element_count`, for costs and ratios.
inline double size_of(std::span<const int64_t> shape) {
  return static_cast<double>(element_count(shape));
}

/// Row-major strides, in elements.
inline Shape strides_of(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

/// The position of an element in row-major order.
inline Position position_at(int64_t offset, std::span<const int64_t> shape) {
  Position position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    position[axis] = offset % shape[axis];
  }
  return position;
}

/// Calls `visit` with each position of `shape`, in row-major order.
template <class Visit>
void for_each_position(std::span<const int64_t> shape, Visit visit) {
  Position position(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(static_cast<const Position&>(position));
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) break;
      position[axis] = 0;
    }
  }
}

/// The lists one after another, for building shapes and positions from their parts.
template <class T, class... Rest>
std::vector<T> chain(std::vector<T> first, const Rest&... rest) {
  (first.insert(first.end(), rest.begin(), rest.end()), ...);
  return first;
}

/// A shape with one extent for each of `axes`: the given field or method. That may be an index too.
template <class Axes, class Field>
auto each(const Axes& axes, Field field) {
  using Extent = std::remove_cvref_t<decltype(std::invoke(field, *std::ranges::begin(axes)))>;
  std::vector<std::conditional_t<std::is_class_v<Extent>, Extent, int64_t>> extents;
  for (const auto& axis : axes) extents.push_back(std::invoke(field, axis));
  return extents;
}

}  // namespace tensormend
