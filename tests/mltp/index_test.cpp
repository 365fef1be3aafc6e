#include "mltp/index.h"

#include "mltp/verify/solver.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

TEST(Index, SimplifiesByRanges) {
  const Index i = Index::variable(0, 24);
  const Index j = Index::variable(1, 4);
  EXPECT_EQ((4 * i + j) / 4, i);
  EXPECT_EQ((4 * i + j) % 4, j);
  EXPECT_EQ((4 * i + j) / 8, i / 2);
  EXPECT_EQ((4 * i + j) % 8, i % 2 * 4 + j);
  EXPECT_EQ(i / 2 / 3, i / 6);
  EXPECT_EQ(i % 6 % 3, i % 3);
  EXPECT_EQ(minimum(j, 3), j);
  EXPECT_EQ(maximum(j - 4, 0), 0);
}

TEST(Index, DigitsRejoin) {
  const Shape radices{2, 3, 5, 4};
  const Index i = Index::variable(0, 120);
  EXPECT_EQ(from_digits(to_digits(i, radices), radices), i);
  EXPECT_EQ(to_digits(from_digits(coordinates(radices), radices), radices), coordinates(radices));
}

TEST(Index, AReflectionStaysInRange) {
  const Index i = Index::variable(0, 14) - 2;
  const Index unfolded = maximum(i, -i);
  EXPECT_EQ(minimum(unfolded, 18 - unfolded).range(), (Range{0, 9}));
}

TEST(Index, RefusesOverflowAndBadDivisors) {
  const Index i = Index::variable(0, 1 << 30);
  EXPECT_THROW(i * (int64_t{1} << 40), IrError);
  EXPECT_THROW(i / 0, IrError);
  EXPECT_THROW(i % -2, IrError);
}

// Each operation is right, so by induction every expression is.
RC_GTEST_PROP(Index, EachOperationKeepsValuesAndBoundsThem, ()) {
  const Shape shape{pick(1, 12), pick(1, 6), pick(1, 4)};
  const Index a = random_index(coordinates(shape), static_cast<int>(pick(0, 3)));
  const Index b = random_index(coordinates(shape), static_cast<int>(pick(0, 2)));
  const int64_t n = pick(1, 12);
  const Indices results{
      a + b, a * -n, a / n, a % n, minimum(a, b), maximum(a, b), a / n * n + b + a % n};
  RC_LOG() << fmt::format("a = {}, b = {}, n = {}", a, b, n);
  for_each_position(shape, [&](const Position& p) {
    const int64_t x = a.evaluate(p);
    const int64_t y = b.evaluate(p);
    const Shape expected{x + y,          x * -n, floor_div(x, n), floor_mod(x, n), std::min(x, y),
                         std::max(x, y), x + y};
    RC_ASSERT(each(results, [&](const Index& index) { return index.evaluate(p); }) == expected);
    for (size_t i = 0; i < results.size(); ++i) {
      RC_ASSERT(results[i].range().min <= expected[i] && expected[i] <= results[i].range().max);
    }
  });
}

RC_GTEST_PROP(Index, SubstitutionComposes, ()) {
  const Shape inner{pick(1, 9), pick(1, 9)};
  const Shape outer{pick(1, 9), pick(1, 9)};
  const Index index = random_index(coordinates(inner), 3);
  const Indices values{random_index(coordinates(outer), 2) % inner[0],
                       random_index(coordinates(outer), 1) % inner[1]};
  const Index composed = index.substitute(values);
  for_each_position(outer, [&](const Position& p) {
    RC_ASSERT(composed.evaluate(p) ==
              index.evaluate(Position{values[0].evaluate(p), values[1].evaluate(p)}));
  });
}

// A quotient is defined by d * q <= a < d * (q + 1), so Z3 can check one without dividing.
RC_GTEST_PROP(Index, Z3ProvesTheDivisionRulesAtLargeExtents, ()) {
  const Indices variables = coordinates(Shape{1 << 20, pick(2, 6)});
  const Index a = random_index(variables, 1);
  const int64_t d = pick(2, 12);
  const Index q = Index::variable(2, 1 << 28) - (1 << 27);
  const Mask is_quotient = Mask().require(a - q * d).require(q * d + d - 1 - a);
  RC_LOG() << fmt::format("a = {}, d = {}", a, d);
  Solver solver;
  RC_ASSERT(solver.proves_equal(a / d, q, is_quotient));
  RC_ASSERT(solver.proves_equal(a % d, a - q * d, is_quotient));
}

TEST(Solver, RefusesWhatIsFalse) {
  Solver solver;
  const Index i = Index::variable(0, 1000);
  EXPECT_FALSE(solver.proves_equal(minimum(i, 998), i));
  EXPECT_EQ(solver.constant_step(i + i / 999, 0, {}), std::nullopt);
  EXPECT_EQ(solver.constant_step(i + i / 999, 0, Mask().require(900 - i)), 1);
  EXPECT_FALSE(solver.proves_steady(998 - i, 0, {}));
  EXPECT_TRUE(solver.proves_steady(i * 17 / 16 - i / 16 - i, 0, {}));
}

}  // namespace
}  // namespace tensormend::test
