#include <gtest/gtest.h>

#include "optimizer/rules/read_rules.h"
#include "optimizer/rules/rules.h"
#include "tests/support/egraphs.h"

namespace tensormend::test {
namespace {

std::vector<Rule> rules_of(const std::vector<TextRule>& texts) {
  std::vector<Rule> rules;
  for (const TextRule& text : texts) rules.push_back(as_rule(text));
  return rules;
}

std::vector<Rule> rule(const std::string& body) {
  return rules_of(parse_rules("rule r {" + body + "}"));
}

TEST(TextRules, ReadPadsOffAView) {
  EXPECT_TRUE(reaches(R"(x = input[1, 2, 5, 5]  w = weight[4, 1, 3, 3]  b = weight[4]
      p = view[1, 2, 8, 6](x, at=[i0, i1, i2 - 1, i3])
      start = conv(p, w, b, strides=[5, 1], groups=2)
      goal = conv(x, w, b, strides=[5, 1], groups=2, before=[1, 0], after=[2, 1]))",
                      rules_of(builtin_rules())));
}

TEST(TextRules, MatchAProductInEitherOrderAndAWeightOnlyIfItIsOne) {
  const auto folds = [](std::string_view kind) {
    return reaches(fmt::format("x = input[2, 3] w = weight[3, 4] s = {}[4] m = matmul(x, w)"
                               "start = mul(s, m) v = mul(w, s) goal = matmul(x, v)",
                               kind),
                   rules_of(builtin_rules()));
  };
  EXPECT_TRUE(folds("weight"));
  EXPECT_FALSE(folds("input"));
}

TEST(TextRules, ObeyTheirGuards) {
  const auto applies = [](int n) {
    return reaches(fmt::format("a = input[{0}] b = input[{0}] s = add(a, b) start = mul(s, a)"
                               "p = mul(a, a) q = mul(b, a) goal = add(p, q)",
                               n),
                   rule("mul(add(a, b), c) => add(mul(a, c), mul(b, c)) if c[0] % 2 == 0"));
  };
  EXPECT_TRUE(applies(4));
  EXPECT_FALSE(applies(5));
}

TEST(TextRules, FindSlicesOnAnyAxis) {
  EXPECT_TRUE(
      reaches("a = input[2, 3] goal = input[2, 4] c = concat(a, goal, axis=1)"
              "start = view[2, 4](c, at=[i0, i1 + 3])",
              rules_of(builtin_rules())));
}

TEST(TextRules, MergeSiblingsUnlessOneNeedsTheOther) {
  const std::vector<Rule> merge = rule(
      "both = matmul(concat(x, y), w)"
      "matmul(x, w), matmul(y, w) => slice(both, count=x[0]), slice(both, start=x[0])");
  const auto merges = [&](std::string_view y) {
    return reaches(fmt::format("x = input[2, 3] w = weight[3, 3] first = matmul(x, w) y = {}"
                               "second = matmul(y, w) start = add(first, second) c = concat(x, y)"
                               "both = matmul(c, w) top = view[2, 3](both, at=[i0, i1])"
                               "goal = add(top, second)",
                               y),
                   merge);
  };
  EXPECT_TRUE(merges("input[2, 3]"));
  EXPECT_FALSE(merges("pointwise(first, function=Relu)"));
}

TEST(TextRules, AWrongInstanceStaysOutWhetherLinearOrNot) {
  EXPECT_FALSE(reaches("a = input[2, 2] b = input[2, 2] start = matmul(a, b) goal = matmul(b, a)",
                       rule("matmul(a, b) => matmul(b, a)")));
  const auto crosses = [](std::string_view function) {
    return reaches(
        fmt::format("x = input[3] f = pointwise(x, function={0}) start = view[4](f, at=[i0])"
                    "p = view[4](x, at=[i0]) goal = pointwise(p, function={0})",
                    function),
        rule("view[m](pointwise(x, function=f), at=[i0]) => pointwise(view[m](x, at=[i0]), "
             "function=f)"));
  };
  EXPECT_TRUE(crosses("Tanh"));
  EXPECT_FALSE(crosses("Sigmoid"));
}

}  // namespace
}  // namespace tensormend::test
