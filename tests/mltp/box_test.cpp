#include "mltp/box.h"

#include <algorithm>

#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

int64_t holders(std::span<const Box> boxes, const Position& position) {
  return std::ranges::count_if(boxes, [&](const Box& box) { return contains(box, position); });
}

RC_GTEST_PROP(Box, IntersectionHoldsTheCommonPositions, ()) {
  const Shape shape{pick(1, 20), pick(1, 20)};
  const Box a = random_box(shape);
  const Box b = random_box(shape);
  const std::optional<Box> common = intersect(a, b);
  for_each_position(shape, [&](const Position& p) {
    RC_ASSERT((common && contains(*common, p)) == (contains(a, p) && contains(b, p)));
  });
}

RC_GTEST_PROP(Box, MergingKeepsThePositionsAndMakesThemDisjoint, ()) {
  const Shape shape{pick(1, 4), pick(1, 16), pick(1, 16)};
  std::vector<Box> boxes(pick(0, 6));
  for (Box& box : boxes) box = random_box(shape);
  const std::vector<Box> merged = merge(boxes);
  for_each_position(shape, [&](const Position& p) {
    RC_ASSERT(holders(merged, p) == std::min<int64_t>(holders(boxes, p), 1));
  });
}

TEST(Box, SeamsMergeIntoProgressions) {
  std::vector<Box> columns;
  for (int64_t seam = 8; seam < 64; seam += 8) {
    columns.push_back({{.count = 5}, {.start = seam - 1, .count = 2}});
  }
  EXPECT_EQ(fmt::format("{}", merge(columns)), "[[0:5, 7:56:8], [0:5, 8:57:8]]");
}

}  // namespace
}  // namespace tensormend::test
