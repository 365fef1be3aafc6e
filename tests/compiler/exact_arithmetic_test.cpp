#include <gmock/gmock.h>

#include <cmath>

#include "compiler/frontend/from_model.h"
#include "onnx_io/quantization.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

/// Runs the nodes of `sketch` as kernels on the input "x", and returns the last node's elements.
std::vector<double> run_as_kernels(Sketch sketch, const Array& x,
                                   ElementType output_type = ElementType::Float) {
  sketch.model.graph.inputs = {{"x", onnx_io::TensorType::of(x.type, x.shape)}};
  sketch.output(sketch.model.graph.nodes.back().outputs.front(), output_type);
  const onnx_io::Import import = import_model(sketch.model);
  EXPECT_TRUE(native::is_wholly_native(import));
  onnx_io::DerivedWeights weights(import);
  const native::Plan plan = make_plan(
      cpu_backend(), lower_graph(native::graph_of(import), cpu_backend()), std::ref(weights));
  const Array result = plan_runner(plan, {}).run({{"x", x}}).front();
  return {std::from_range, std::views::iota(0Z, result.size()) |
                               std::views::transform([&](int64_t i) { return result.at(i); })};
}

TEST(ExactArithmetic, WholeQuotientsAndMeansAreExact) {
  Sketch quotient;
  quotient.cast(quotient.add("Div", {"x", quotient.number(41)}), ElementType::Int64);
  EXPECT_THAT(run_as_kernels(quotient, Array::of({4}, {0, 41, 82, -164}), ElementType::Int64),
              testing::ElementsAre(0, 1, 2, -4));
  for (const bool is_pool : {false, true}) {
    Sketch mean;
    const std::vector<onnx_io::Attribute> attributes(is_pool ? 1 : 0, {"kernel_shape", Shape{41}});
    mean.cast(mean.add(is_pool ? "AveragePool" : "ReduceMean", {"x"}, attributes),
              ElementType::Int64);
    EXPECT_THAT(
        run_as_kernels(mean, Array::of({1, 1, 41}, std::vector(41, 1.0F)), ElementType::Int64),
        testing::ElementsAre(1));
  }
}

TEST(ExactArithmetic, WholePowersAreExact) {
  for (const auto& [base, count] : {std::pair(2.0F, 128), {-3.0F, 16}, {10.0F, 11}}) {
    Sketch s;
    s.add("Pow", {s.number(base), "x"});
    const std::vector<double> powers =
        run_as_kernels(s, Array::generate(ElementType::Float, {count},
                                          [](int64_t i) { return static_cast<double>(i); }));
    for (int i = 0; i < count; ++i) EXPECT_EQ(powers[i], std::pow(double{base}, i));
  }
}

TEST(ExactArithmetic, EqualProductsCancel) {
  Sketch s;
  const std::string magnitude = s.add("Abs", {"x"});
  s.add("Sub", {s.add("Mul", {"x", "x"}), s.add("Mul", {magnitude, magnitude})});
  EXPECT_THAT(run_as_kernels(s, Array::of({4}, {0.1F, -0.3F, 0.7F, 1.1F})), testing::Each(0));
}

TEST(ExactArithmetic, ExpUnderflowsGradually) {
  Sketch s;
  s.add("Exp", {"x"});
  const std::vector<float> arguments{-87.3F, -90, -100, -103.5F, -105, -INFINITY, 0, 88.7F};
  const std::vector<double> results = run_as_kernels(s, Array::of({8}, arguments));
  for (const auto& [x, result] : std::views::zip(arguments, results))
    EXPECT_FLOAT_EQ(static_cast<float>(result), std::exp(x)) << x;
  EXPECT_GT(results[3], 0);
}

TEST(ExactArithmetic, ANanDoesNotReachTheDynamicScale) {
  Sketch s;
  s.model.graph.nodes.push_back({"DynamicQuantizeLinear", {"x"}, {"q", "scale", "zero"}});
  EXPECT_THAT(run_as_kernels(s, Array::of({2, 2}, {51, NAN, 255, 0}), ElementType::Uint8),
              testing::ElementsAre(51, 0, 255, 0));
}

}  // namespace
}  // namespace tensormend::test
