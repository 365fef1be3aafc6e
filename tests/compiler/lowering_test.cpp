#include <gmock/gmock.h>

#include <ranges>

#include "compiler/frontend/from_program.h"
#include "compiler/ir/schedule.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/layout.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;
using testing::ElementsAre;

constexpr std::string_view kConv =
    "x = input[1, 16, 33, 33] w = weight[16, 16, 3, 3] c = conv(x, w, before=[1, 1], after=[1, 1])";

std::vector<std::string> fused(const Tensor& program) {
  Graph graph = graph_of(program);
  fuse_stages(graph);
  return {std::from_range, std::views::transform(graph.stages(), &Stage::label)};
}

Tensor relu(const Tensor& x) { return make(Pointwise{.function = "Relu"}, {x}); }

TEST(Fusion, AnEpilogueJoinsItsProduct) {
  EXPECT_THAT(fused(parse(std::string(kConv) +
                          "s = add(c, x) t = pointwise(s, function=Tanh) y = mul(s, t)")),
              ElementsAre("conv+add+Tanh+mul"));
}

TEST(Fusion, AValueThatIsReadTwiceStaysInMemory) {
  EXPECT_THAT(fused(parse(std::string(kConv) + "r = pointwise(c, function=Relu) d = conv(r, w, "
                                               "before=[1, 1], after=[1, 1]) y = add(d, r)")),
              ElementsAre("conv+Relu", "conv+add"));
}

TEST(Fusion, ThePartsOfAConcatAreComputedInPlace) {
  EXPECT_THAT(fused(parse(std::string(kConv) +
                          "v = weight[5, 16, 1, 1] d = conv(x, v) y = concat(c, d, axis=1)")),
              ElementsAre("conv+concat", "conv+concat"));
}

TEST(Fusion, AToomCookMutantIsThreeStages) {
  EXPECT_THAT(fused(relu(corrected_mutant(
                  parse(kConv), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul axis by axis"))),
              ElementsAre("transform", "matmul", "transform+Relu"));
}

TEST(Fusion, ACorrectionWritesInPlace) {
  const Tensor mutant = corrected_mutant(
      parse(kConv), "F(4,3) on axis 2, F(4,3) on axis 3, whole tiles only, as matmul axis by axis");
  EXPECT_THAT(fused(relu(mutant)), testing::Contains("conv+patch+Relu").Times(2));
}

TEST(Fusion, AViewThatRepeatsElementsIsNoEpilogue) {
  const Tensor c = parse(kConv);
  const Indices i = coordinates(Shape{1, 16, 33, 66});
  const Tensor repeated = view(c, {1, 16, 33, 66}, {i[0], i[1], i[2], i[3] / 2});
  EXPECT_THAT(fused(repeated), ElementsAre("conv", "view"));
}

TEST(Lowering, ALongSumKeepsItsDigits) {
  for (const char* text :
       {"x = input[1, 5000003] a = pointwise(x, function=Sigmoid) y = sum(a, axes=[1])",
        "x = input[701, 1001, 3] a = pointwise(x, function=Sigmoid) y = sum(a, axes=[0, 1])"}) {
    EXPECT_LT(error_against(plan_of(text), parse(text)), 2e-6) << text;
  }
}

TEST(Lowering, ALongRunOfShufflesKeepsItsIndicesSmall) {
  Tensor x = input("x", {196, 384});
  Graph graph;
  size_t value =
      graph.inputs.emplace_back(graph.port("x", graph.add({.extents = x->shape}))).buffer;
  ProgramLowering lower(graph, [&](const Input&) { return value; });
  Array expected = evaluated(x);
  for (int round = 0; round < 9; ++round) {
    const std::string name = fmt::to_string(round);
    x = reshape(transpose(input(name, x->shape), {1, 0}), x->shape);
    value = lower(x);
    expected = evaluated(x, {{name, expected}});
  }
  graph.outputs = {graph.port("y", value)};
  const Runner runner = plan_runner(plan_of(lower_graph(graph, cpu_backend())), {});
  EXPECT_EQ(runner.run({{"x", evaluated(input("x", x->shape))}}).front().digest(),
            expected.digest());
}

TEST(Layouts, ImagesBetweenConvolutionsHaveChannelsLast) {
  Graph graph = graph_of(parse(std::string(kConv) + "y = conv(c, w)"));
  fuse_stages(graph);
  choose_layouts(graph);
  EXPECT_THAT(graph.values[graph.stages()[0]->nest.store.buffer].strides(),
              ElementsAre(testing::_, 1, 33 * 16, 16));
  EXPECT_THAT(graph.values[graph.outputs[0].buffer].strides(),
              ElementsAre(testing::_, 31 * 31, 31, 1));
}

TEST(Arena, BuffersAreReusedOnceTheyAreDead) {
  Tensor x = input("x", {1, 16, 8, 8});
  for (int layer = 0; layer < 9; ++layer) x = make(Conv{}, {x, weight("w", {16, 16, 1, 1})});
  const Plan plan = plan_of(lowered_module(x));
  EXPECT_EQ(plan.arena_bytes, 3 * sizeof(float) * element_count(x->shape));
  EXPECT_LT(error_against(plan, x), 1e-5);
}

TEST(Schedule, ASplitMovesTheLastBlockBack) {
  Nest nest = Nest::over(0, {10});
  nest.value = number(1);
  vectorize(nest, split(nest, 0, 4));
  EXPECT_EQ(to_text(Kernel{.parameters = {{}}, .nests = {nest}}),
            "b0: float32\nserial for i0 < 3\nvector for i1 < 4\n  v0 = 1\n  store b0[i1 "
            "+ min(6, i0 * 4)]\n");
}

TEST(Schedule, AnIllFormedKernelIsRefused) {
  Nest good = Nest::over(0, {10}, {7});
  good.term = number(1);
  good.value = accumulated();
  const auto verify_after = [&](const std::function<void(Nest&)>& change) {
    Nest nest = good;
    change(nest);
    verify(Kernel{.parameters = {{}}, .nests = {nest}});
  };
  EXPECT_NO_THROW(verify_after([](Nest& nest) { parallelize(nest, 0); }));
  EXPECT_THROW(verify_after([](Nest& nest) { parallelize(nest, 1); }), InternalError);
  EXPECT_THROW(verify_after([](Nest& nest) { vectorize(nest, 0); }), InternalError);
  EXPECT_THROW(verify_after([](Nest& nest) { fuse(nest, 0, 1); }), InternalError);
  EXPECT_THROW(verify_after([](Nest& nest) { nest.store.buffer = 1; }), InternalError);
}

}  // namespace
}  // namespace tensormend::test
