#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "mltp/extents.h"

namespace tensormend {

/// `count` coordinates, `step` apart. Both are positive.
struct Progression {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 1;

  /// All of `first` to `last`, inclusive.
  static Progression between(int64_t first, int64_t last) {
    return {.start = first, .step = 1, .count = last - first + 1};
  }

  [[nodiscard]] int64_t at(int64_t i) const { return start + step * i; }
  [[nodiscard]] int64_t last() const { return at(count - 1); }
  [[nodiscard]] bool contains(int64_t x) const {
    return x >= start && x <= last() && (x - start) % step == 0;
  }
  /// The members whose ordinals are `ordinals`.
  [[nodiscard]] Progression select(const Progression& ordinals) const {
    return {.start = at(ordinals.start),
            .step = ordinals.count == 1 ? 1 : step * ordinals.step,
            .count = ordinals.count};
  }
  /// The inverse of `select`: the ordinals of `members`.
  [[nodiscard]] Progression ordinals_of(const Progression& members) const {
    return {.start = (members.start - start) / step,
            .step = members.count == 1 ? 1 : members.step / step,
            .count = members.count};
  }

  auto operator<=>(const Progression&) const = default;
};

/// A product of progressions. Tiles, strides and shuffles are periodic, so intervals would not do.
using Box = std::vector<Progression>;

/// `start:stop` or `start:stop:step`, as in NumPy.
PlainText format_as(const Progression& progression);

Box whole(std::span<const int64_t> shape);
Shape shape_of(const Box& box);
int64_t volume(std::span<const Box> disjoint);
bool contains(const Box& box, std::span<const int64_t> position);
/// A box's positions, as a function of the coordinates within it.
Indices positions_in(const Box& box);

std::optional<Progression> intersect(const Progression& a, const Progression& b);
std::optional<Box> intersect(const Box& a, const Box& b);

/// The smallest box with steps of 1 that holds all `boxes`, of which there is at least one.
Box hull(std::span<const Box> boxes);

/// The same positions in few disjoint boxes. The result depends on the positions alone.
std::vector<Box> merge(std::span<const Box> boxes);

}  // namespace tensormend
