#include "optimizer/rules/audit/audit.h"

#include <gmock/gmock.h>

#include <ranges>

#include "optimizer/rules/audit/decide.h"
#include "optimizer/rules/read_rules.h"
#include "optimizer/rules/rules.h"
#include "tests/support/oracle.h"

namespace tensormend::test {
namespace {

using Kind = RuleVerdict::Kind;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kNoHurry = 1e4;

RuleVerdict verdict_on(const std::string& body) {
  return audit(parse_rules("rule r {" + body + "}").front(), {.seconds = kNoHurry});
}

/// By brute force, where the sides are linear.
bool is_wrong(const Instance& instance) {
  return std::ranges::any_of(std::views::zip(instance.left, instance.right), [](const auto& pair) {
    const auto& [left, right] = pair;
    return left->shape != right->shape ||
           (left->linear && right->linear && !wrong_positions(left, right).empty());
  });
}

TEST(Audit, ProvesTrueRules) {
  for (const char* body : {
           "mul(a, add(b, b)) => add(mul(b, a), mul(a, b))",
           "pointwise(x, function=LeakyRelu) => pointwise(x, function=LeakyRelu, alpha=0.01)",
           "k = literal[](values=[1000000000000/3]) pointwise(mul(add(a, b), k), function=Tanh) => "
           "pointwise(add(mul(a, k), mul(b, k)), function=Tanh)",
           "x = input[m, n] t = view[n, m](x, at=[i1, i0]) view[m, n](t, at=[i1, i0]) => x",
           "x = input[n] h = literal[](values=[1/2]) add(mul(x, h), mul(h, x)) => x",
           "x = input[n] sum(view[n](x, at=[n - 1 - i0]), axes=[0]) => sum(x, axes=[0])",
           "sum(add(a, b), axes=k) => add(sum(a, axes=k), sum(b, axes=k)) if same_shape(a, b)",
           "x = input[m, n] transform(w, x, axis=0) => matmul(w, x)",
           "x = input[n, c, l] w = weight[f, c, 1] conv(x, w) => matmul(view[f, c](w, at=[i0, i1, "
           "0]), x)",
           "x = input[n, c, l] w = weight[c, f, k] flipped = view[f, c, k](w, at=[i1, i0, k - 1 - "
           "i2])"
           "conv_transpose(x, w) => conv(x, flipped, before=[k - 1], after=[k - 1])",
           "both = matmul(x, concat(a, b, axis=-1))"
           "matmul(x, a), matmul(x, b) => slice(both, axis=-1, count=a[-1]), slice(both, axis=-1, "
           "start=a[-1])",
           "x = input[n] view[n + 2](pointwise(x, function=Relu), at=[i0 - 1])"
           "=> pointwise(view[n + 2](x, at=[i0 - 1]), function=Relu)",
       }) {
    EXPECT_EQ(verdict_on(body).kind, Kind::Proved) << body;
  }
}

TEST(Audit, RefutesWrongRules) {
  for (const char* body : {
           "matmul(a, b) => matmul(b, a)",
           "conv(x, w, strides=s) => conv(x, w) if s[0] == 1",
           "pointwise(x, function=LeakyRelu) => pointwise(x, function=Relu)",
           "a = add(x, literal[](values=[255])) pointwise(a, function=Relu) => a",
           "a = mul(x, literal[](values=[1000000])) pointwise(a, function=Tanh) => "
           "pointwise(add(a, a), function=Tanh)",
           "x = input[n] mul(x, x) => mul(x, view[n](x, at=[n - 1 - i0]))",
           "sum(add(a, b), axes=k) => add(sum(a, axes=k), sum(b, axes=k))",
           "mul(x, literal[](values=[1/3])) => mul(x, "
           "literal[](values=[333333333333/1000000000000]))",
           "pointwise(add(a, b), function=Relu) => add(pointwise(a, function=Relu), pointwise(b, "
           "function=Relu))",
           "x = input[n] view[n + 2](pointwise(x, function=f), at=[i0 - 1])"
           "=> pointwise(view[n + 2](x, at=[i0 - 1]), function=f)",
           "pointwise(x, function=Relu) => pointwise(x, function=HardSwish)",
           "add(a, b), mul(a, b) => add(b, a), add(b, a)",
           "conv(x, w, strides=s, groups=g) => conv(x, w, groups=g) if g == 7",
       }) {
    EXPECT_EQ(verdict_on(body).kind, Kind::Refuted) << body;
  }
}

TEST(Audit, RefutesARuleThatGoesWrongOnlyAtLargeExtents) {
  for (const auto& [view, least] : {std::pair("at=[min(i0, 100)]", 102),
                                    {"at=[i0 % 4096]", 4097},
                                    {"at=[i0], where=[n != 777]", 777}}) {
    const auto example =
        verdict_on(fmt::format("x = input[n] view[n](x, {}) => x", view)).counterexample;
    ASSERT_TRUE(example) << view;
    EXPECT_THAT(example.value_or(Counterexample{}).instance.variables.at(0)->shape,
                ElementsAre(least));
  }
}

TEST(Audit, ACounterexampleIsTheSmallestAndHasTheValuesThatShowIt) {
  const Counterexample example = verdict_on("x = input[n] view[n](x, at=[n - 1 - i0]) => x")
                                     .counterexample.value_or(Counterexample{});
  const std::vector<double>& x = example.elements.at("x");
  ASSERT_EQ(x.size(), 2);
  EXPECT_THAT(example.position, ElementsAre(0));
  EXPECT_THAT(example.results, ElementsAre(x[1], x[0]));
  EXPECT_NE(x[0], x[1]);
}

TEST(Audit, ARuleWithoutAProofIsBounded) {
  for (const char* body :
       {"x = input[n] r = pointwise(x, function=Relu) pointwise(r, function=Relu) => r",
        "x = input[n] twice = view[2 * n](x, at=[i0 / 2]) s = sum(x, axes=[0]) sum(twice, "
        "axes=[0]) => add(s, s)"}) {
    const RuleVerdict verdict = verdict_on(body);
    EXPECT_EQ(verdict.kind, Kind::Bounded) << body;
    EXPECT_GE(verdict.bound, 4);
  }
}

TEST(Audit, ARuleWithoutAProofIsAlsoTriedAtLargeExtents) {
  EXPECT_EQ(verdict_on("x = input[n] s = sum(x, axes=[0])"
                       "sum(view[2 * n](x, at=[min(i0 / 2, 300)]), axes=[0]) => add(s, s)")
                .kind,
            Kind::Refuted);
}

TEST(Audit, ARuleThatNoShapeSatisfiesIsUndecided) {
  for (const char* body :
       {"x = input[n] x => add(x, x) if n < 3, n > 5", "x = input[n] matmul(x, x) => x"}) {
    const RuleVerdict verdict = verdict_on(body);
    EXPECT_EQ(verdict.kind, Kind::Undecided) << body;
    EXPECT_THAT(verdict.reason, HasSubstr("no shape"));
  }
}

TEST(Audit, ReachingTheTimeLimitMeansUndecided) {
  const RuleVerdict verdict =
      audit(parse_rules("rule r { add(a, b) => add(b, a) }")[0], {.seconds = 0});
  EXPECT_EQ(verdict.kind, Kind::Undecided);
  EXPECT_THAT(verdict.reason, HasSubstr("time limit"));
}

TEST(Audit, SuggestsAGuardThatThenPasses) {
  for (const auto& [body, guard] : {
           std::pair("concat(add(a, b), add(b, a)) => add(concat(a, b), concat(b, a))",
                     "no_broadcasting"),
           {"concat(conv(x, v, groups=g), conv(x, w, groups=g), axis=1) => conv(x, concat(v, w), "
            "groups=g)",
            "no_groups"},
           {"x = input[m, n] y = view[n, m](x, at=[i1, i0]) sum(x, axes=[1]) => view[n, 1](sum(y, "
            "axes=[0]), at=[0, i0])",
            "x[0] == x[1]"},
       }) {
    EXPECT_EQ(verdict_on(body).guard, guard);
    EXPECT_EQ(verdict_on(fmt::format("{} if {}", body, guard)).kind, Kind::Proved);
  }
}

TEST(Audit, ShowsWhereAPartlyRightRuleIsWrongAndCorrectsIt) {
  const RuleVerdict verdict = verdict_on(R"(
      a = input[n, c, l]  b = input[n, c, l]  w = weight[f, c, 3]
      concat(conv(a, w, before=[1], after=[1]), conv(b, w, before=[1], after=[1]), axis=2)
        => conv(concat(a, b, axis=2), w, before=[1], after=[1]))");
  const PartialFault fault = verdict.partial.value_or(PartialFault{});
  EXPECT_EQ(fmt::format("{}", fault.wrong), "[[0, 0, 7:9]]");
  ASSERT_EQ(fault.share, 0.125);
  EXPECT_THAT(wrong_positions(fault.instance.left[0], fault.correction), testing::IsEmpty());
}

/// Copies with two operands swapped, a guard dropped, or an axis off by one.
std::vector<TextRule> damaged_copies(const TextRule& rule) {
  std::vector<TextRule> copies;
  for (size_t i = 0; i < rule.guards.size(); ++i) {
    Exprs& guards = copies.emplace_back(rule).guards;
    guards.erase(guards.begin() + static_cast<ptrdiff_t>(i));
  }
  for (size_t i = 0; i < rule.patterns.size(); ++i) {
    const Pattern& pattern = rule.patterns[i];
    const bool commutes =
        std::holds_alternative<Add>(pattern.op) || std::holds_alternative<Mul>(pattern.op);
    if (pattern.operands.size() > 1 && !commutes) {
      std::vector<size_t>& operands = copies.emplace_back(rule).patterns[i].operands;
      std::swap(operands[0], operands[1]);
    }
    if (std::holds_alternative<Concat>(pattern.op) || pattern.attributes.contains("axis")) {
      Exprs& axis = copies.emplace_back(rule).patterns[i].attributes["axis"];
      axis = {axis.empty() ? 1 : axis[0] - 1};
    }
    if (pattern.attributes.contains("at") && pattern.attributes.at("at").size() > 1) {
      Exprs& at = copies.emplace_back(rule).patterns[i].attributes["at"];
      std::ranges::rotate(at, at.begin() + 1);
    }
  }
  return copies;
}

/// Every way to give the symbols values from 0 to 2, up to `budget` instances.
bool has_wrong_instance(const Case& subject, std::set<std::string> open, const Expr& condition,
                        Substitution values, int& budget) {
  if (condition.is(0) || budget == 0) return false;
  if (open.empty()) {
    --budget;
    const std::optional<Instance> instance = Instance::of(subject, values);
    return instance && is_wrong(*instance);
  }
  const std::string name = open.extract(open.begin()).value();
  return std::ranges::any_of(Shape{2, 1, 0}, [&](int64_t value) {
    values[name] = value;
    return has_wrong_instance(subject, open, substitute(condition, values), values, budget);
  });
}

class BuiltinRule : public testing::TestWithParam<size_t> {
 protected:
  TextRule rule = builtin_rules().at(GetParam());
};

TEST_P(BuiltinRule, IsProvedOrBounded) {
  EXPECT_THAT(audit(rule, {.seconds = kNoHurry}).kind, testing::AnyOf(Kind::Proved, Kind::Bounded));
}

TEST_P(BuiltinRule, IsRefutedWhenDamagedWhereverBruteForceFindsItWrong) {
  const Deadline forever(kNoHurry);
  Smt smt(forever);
  const std::vector<TextRule> copies = damaged_copies(rule);
  EXPECT_FALSE(copies.empty());
  for (const TextRule& copy : copies) {
    const CaseVerdicts decision = decide(copy, smt);
    if (decision.counterexample) {
      const Instance& instance = decision.counterexample->instance;
      EXPECT_TRUE(is_wrong(instance) || !instance.left[0]->linear);
      continue;
    }
    for (const Case& subject : decision.cases) {
      int budget = 1 + static_cast<int>(1500 / decision.cases.size());
      if (!has_wrong_instance(subject, subject.symbols(), subject.condition, {}, budget)) continue;
      EXPECT_EQ(audit(copy, {.seconds = kNoHurry, .explain = false}).kind, Kind::Refuted);
      break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, BuiltinRule, testing::Range<size_t>(0, builtin_rules().size()),
                         [](const auto& info) {
                           std::string name = builtin_rules().at(info.param).name;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace tensormend::test
