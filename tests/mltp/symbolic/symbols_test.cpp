#include "mltp/extents.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

Index row_count() { return Index::symbol(0, 7); }
Index column_count() { return Index::symbol(1, 10); }

/// It has a variable only if `variables` has.
Index random_term(const Indices& variables, const Indices& extents, int depth) {
  const Index& extent = extents[pick(0, std::ssize(extents) - 1)];
  if (depth == 0) return pick(0, 2) == 0 ? extent : variables[pick(0, std::ssize(variables) - 1)];
  const Index a = random_term(variables, extents, depth - 1);
  const Index b = random_term(variables, extents, depth - 1);
  const Indices choices{a + b,         a - b + pick(-4, 4), a * extent + b, a / extent,
                        a % extent,    a / pick(2, 5),      a % pick(2, 5), minimum(a, b),
                        maximum(a, b), a * pick(-3, 4)};
  return choices[pick(0, std::ssize(choices) - 1)];
}

TEST(Symbols, DigitsRejoinWithDynamicRadices) {
  const Extents radices{row_count(), 3, ceil_div(column_count(), 4), row_count() - 2, 8};
  EXPECT_EQ(to_digits(from_digits(coordinates(radices), radices), radices), coordinates(radices));
  const Extents image{row_count(), column_count(), 4};
  const Index i = Index::variable(0, image.product());
  EXPECT_EQ(from_digits(to_digits(i, image), image), i);
}

TEST(Symbols, BoundsFollowFromExtents) {
  const Index i = Index::variable(0, row_count());
  const Index tiles = as_extent(ceil_div(as_extent(ceil_div(row_count(), 2)), 4));
  EXPECT_TRUE(is_non_negative(tiles - 1 - i / 8));
  EXPECT_FALSE(is_non_negative(row_count() / 8 - 1 - i / 8));
  EXPECT_FALSE(is_non_negative(column_count() - 1 - i));
  EXPECT_FALSE(is_non_negative(100'000 - i));
  EXPECT_EQ(as_extent(as_extent(row_count() + 2) - 2), row_count());
  EXPECT_THROW(i * Index::variable(1, column_count()), IrError);
}

// Each operation is right and no bound is claimed falsely, at sizes other than the typical ones.
RC_GTEST_PROP(Symbols, EachOperationKeepsValuesAtAnySize, ()) {
  const Extents shape{row_count(), ceil_div(column_count(), 3), column_count() * 2, row_count() + 2,
                      4};
  const Indices extents = chain(shape, Indices{shape[0] * shape[1], shape[1] * 3});
  const Index a = random_term(coordinates(shape), extents, static_cast<int>(pick(0, 2)));
  const Index b = random_term(coordinates(shape), extents, static_cast<int>(pick(0, 2)));
  const Index& n = extents[pick(0, std::ssize(extents) - 1)];
  const Indices results{a + b,           a * n,         a / n,         a % n,
                        (a * n + b) / n, minimum(a, b), maximum(a, b), a / n * n + a % n};
  const Indices claims{a - b, n - 1 - a, a + b + pick(0, 3), n - 1 - a / 2};
  const Shape holds = each(claims, is_non_negative);
  RC_LOG() << fmt::format("a = {}, b = {}, n = {}", a, b, n);
  for (int trial = 0; trial < 12; ++trial) {
    const Binding sizes{{row_count(), pick(1, 12)}, {column_count(), pick(1, 12)}};
    const Position at = each(shape.bind(sizes).fixed(), [](int64_t extent) {
      return pick(0, 1) == 0 ? extent - 1 : pick(0, extent - 1);
    });
    const auto value = [&](const Index& index) { return index.bind(sizes).evaluate(at); };
    const auto [x, y, m] = std::tuple(value(a), value(b), value(n));
    RC_ASSERT(each(results, value) ==
              (Shape{x + y, x * m, floor_div(x, m), floor_mod(x, m), floor_div(x * m + y, m),
                     std::min(x, y), std::max(x, y), x}));
    for (size_t i = 0; i < claims.size(); ++i) RC_ASSERT(holds[i] == 0 || value(claims[i]) >= 0);
  }
}

}  // namespace
}  // namespace tensormend::test
