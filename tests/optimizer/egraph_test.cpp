#include "optimizer/egraph/egraph.h"

#include <gtest/gtest.h>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/verify/verify.h"
#include "optimizer/egraph/saturate.h"
#include "optimizer/rules/rules.h"
#include "tests/support/egraphs.h"

namespace tensormend::test {
namespace {

TEST(EGraph, MergingChildrenMergesTheirParents) {
  EGraph graph;
  const ClassId a = add(graph, parse("x = input[2] s = add(x, x) y = pointwise(s, function=Relu)"));
  const ClassId b = add(graph, parse("z = input[2] s = add(z, z) y = pointwise(s, function=Relu)"));
  EXPECT_NE(graph.find(a), graph.find(b));
  graph.merge(add(graph, input("x", {2})), add(graph, input("z", {2})));
  graph.rebuild();
  EXPECT_EQ(graph.find(a), graph.find(b));
  EXPECT_THROW(graph.merge(a, add(graph, input("longer", {3}))), InternalError);
}

TEST(Rules, ViewsCancelAcrossAnActivation) {
  EXPECT_TRUE(
      reaches("x = input[2, 3] t = view[3, 2](x, at=[i1, i0]) s = pointwise(t, function=Sigmoid)"
              "start = view[2, 3](s, at=[i1, i0]) goal = pointwise(x, function=Sigmoid)",
              view_rules()));
}

TEST(Rules, PaddingCrossesOnlyAFunctionThatKeepsZero) {
  const auto crosses = [](std::string_view function) {
    return reaches(
        fmt::format("x = input[3] p = view[5](x, at=[i0 - 1]) start = pointwise(p, function={0})"
                    "f = pointwise(x, function={0}) goal = view[5](f, at=[i0 - 1])",
                    function),
        view_rules());
  };
  EXPECT_TRUE(crosses("Relu"));
  EXPECT_FALSE(crosses("Sigmoid"));
}

TEST(Rules, AResidualStreamStaysInTheLayoutOfItsTiles) {
  const std::string tiles = "a = input[4, 3] b = input[4, 3] v = view[10](a, at=[i0 % 4, i0 / 4]) ";
  EXPECT_TRUE(reaches(tiles + "u = view[10](b, at=[i0 % 4, i0 / 4]) start = add(v, u) s = add(a, "
                              "b) goal = view[10](s, at=[i0 % 4, i0 / 4])",
                      view_rules()));
  EXPECT_TRUE(reaches(tiles + "x = input[10] start = add(x, v) t = view[4, 3](x, at=[i0 + 4 * i1]) "
                              "s = add(a, t) goal = view[10](s, at=[i0 % 4, i0 / 4])",
                      view_rules()));
}

TEST(Rules, ChannelsStayLastAcrossAConcat) {
  EXPECT_TRUE(
      reaches("a = input[2, 5, 3] b = input[2, 5, 4] u = view[2, 3, 5](a, at=[i0, i2, i1]) v = "
              "view[2, 4, 5](b, at=[i0, i2, i1]) c = concat(u, v, axis=1) start = view[2, 5, 7](c, "
              "at=[i0, i2, i1]) goal = concat(a, b, axis=2)",
              view_rules()));
}

TEST(Rules, SiblingsMergeAllAtOnce) {
  const std::string weights =
      "x = input[2, 3] y = input[1, 3] u = weight[3, 3] v = weight[3, 3] w = weight[3, 3] a = "
      "matmul(x, u) ";
  EXPECT_TRUE(reaches(
      weights +
          "b = matmul(x, v) c = matmul(x, w) s = add(a, b) start = add(s, c) all = concat(u, v, w, "
          "axis=1) m = matmul(x, all) p = view[2, 3](m, at=[i0, i1 + 6]) goal = add(s, p)",
      sibling_rules()));
  EXPECT_TRUE(reaches(weights + "b = matmul(y, u) start = add(a, b) both = concat(x, y) m = "
                                "matmul(both, u) p = view[1, 3](m, at=[2, i1]) goal = add(a, p)",
                      sibling_rules()));
}

TEST(Rules, EachMergeOfConvolutionsIsProved) {
  EGraph graph;
  add(graph, parse("x = input[1,2,8,8] z = input[1,2,8,8] u = weight[3,2,3,3] v = weight[3,2,3,3] "
                   "w = weight[3,2,1,1] bias = weight[3] "
                   "a = conv(x, u, bias, before=[1,1], after=[1,1]) b = conv(x, v, before=[1,1], "
                   "after=[1,1]) c = conv(x, w) d = conv(z, v, before=[1,1], after=[1,1]) y = "
                   "concat(a, b, c, d)"));
  const Saturation result =
      saturate(graph, sibling_rules(), {}, [](auto& a, auto& b) { return verify(a, b); });
  EXPECT_TRUE(result.unproved.empty());
  for (const Rule& rule : sibling_rules())
    EXPECT_TRUE(std::ranges::contains(result.applications, rule.name, &Application::rule))
        << rule.name;
}

TEST(Rules, ALayerDoesNotMergeWithOneThatWaitsForIt) {
  EGraph graph;
  add(graph, parse("x = input[2, 3] w = weight[3, 3] a = matmul(x, w) r = pointwise(a, "
                   "function=Relu) y = matmul(r, w)"));
  EXPECT_TRUE(saturate(graph, sibling_rules(), {}, [](auto& a, auto& b) {
                return verify(a, b);
              }).applications.empty());
}

TEST(EGraph, TheNewestNodeOfACycleIsBanned) {
  EGraph graph;
  const std::string text = "x = input[3] a = pointwise(x, function=Abs) ";
  const ClassId a = add(graph, parse(text));
  const NodeId newest =
      add(graph, parse(text + "b = pointwise(a, function=Relu) c = pointwise(b, function=Abs)"));
  graph.merge(a, newest);
  graph.filter_cycles(0);
  for (NodeId id = 0; id < graph.size(); ++id) EXPECT_EQ(graph.node(id).banned, id == newest);
}

TEST(Saturate, AProlificRuleSitsOutButGetsItsTurn) {
  std::string turns;
  const auto rule = [&](char name, size_t count) {
    const auto search = [=](const EGraph&) {
      std::vector<Match> matches;
      while (matches.size() < count) matches.push_back({matches.size()});
      return matches;
    };
    return Rule{"", search, [&, name](const EGraph&, const Match&) {
                  turns += name;
                  return std::nullopt;
                }};
  };
  EGraph graph;
  EXPECT_EQ(
      saturate(graph, std::vector{rule('a', 3), rule('b', 1)}, {.matches = 2}, nullptr).stop_reason,
      StopReason::Saturated);
  EXPECT_EQ(turns, "baaa");
}

TEST(Saturate, RunningOutIsAResultWithAReason) {
  const auto stop_reason = [](const SaturationLimits& limits) {
    EGraph graph;
    add(graph, parse("x = input[9] a = view[8](x, at=[i0]) b = view[7](a, at=[i0]) c = view[6](b, "
                     "at=[i0])"));
    return saturate(graph, view_rules(), limits, [](auto& a, auto& b) { return verify(a, b); })
        .stop_reason;
  };
  EXPECT_EQ(stop_reason({}), StopReason::Saturated);
  EXPECT_EQ(stop_reason({.rounds = 1}), StopReason::RoundLimit);
  EXPECT_EQ(stop_reason({.new_nodes = 1}), StopReason::NodeLimit);
  EXPECT_EQ(stop_reason({.deadline = Deadline(0)}), StopReason::TimeLimit);
}

}  // namespace
}  // namespace tensormend::test
