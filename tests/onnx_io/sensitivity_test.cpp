#include "onnx_io/sensitivity.h"

#include <gtest/gtest.h>

#include "mltp/parse.h"
#include "onnx_io/bodies.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using onnx_io::Exactness;
using Tail = std::function<void(Sketch&, const std::string&)>;

enum class Kernel : uint8_t { Generic, WithoutBias, Positive, Integer };

/// Returns the exactness of a convolution whose result `tail` reads.
Exactness get_conv_exactness(Kernel kernel, const Tail& tail) {
  Sketch s;
  s.input("x", {1, 4, 8, 8});
  const Array weights = Array::generate(ElementType::Float, {4, 4, 3, 3}, [&](int64_t i) {
    if (kernel == Kernel::Positive) return 0.1;
    return (i % 2 == 0 ? 1 : -2) * (kernel == Kernel::Integer ? 1 : 0.1);
  });
  std::vector<std::string> inputs{"x", s.constant(weights)};
  if (kernel != Kernel::WithoutBias) inputs.push_back(s.constant(Array::of({4}, {1, 2, 3, 4})));
  const std::string result = s.add("Conv", inputs);
  tail(s, result);
  return onnx_io::import_model(s.model).get_exactness(result);
}

TEST(Sensitivity, ARootReliesOnSignsAndZerosThatAProductKeeps) {
  const Tail root = [](Sketch& s, const std::string& x) {
    s.add("Sqrt", {s.add("Add", {x, s.number(1e-6F)})});
  };
  EXPECT_EQ(get_conv_exactness(Kernel::Positive, root), Exactness::Isolated);
  EXPECT_EQ(get_conv_exactness(Kernel::WithoutBias, root), Exactness::Isolated);
  EXPECT_EQ(get_conv_exactness(Kernel::Generic, root), Exactness::Tolerance);
}

TEST(Sensitivity, ADiscreteResultReliesOnIntegerWeights) {
  const Tail floor = [](Sketch& s, const std::string& x) { s.add("Floor", {s.add("Relu", {x})}); };
  const Tail classify = [](Sketch& s, const std::string& x) { s.add("ArgMax", {x}); };
  EXPECT_EQ(get_conv_exactness(Kernel::Integer, floor), Exactness::Exact);
  const Tail quantize = [](Sketch& s, const std::string& x) {
    s.add("QuantizeLinear", {x, s.number(2)});
  };
  EXPECT_EQ(get_conv_exactness(Kernel::Integer, quantize), Exactness::Exact);
  EXPECT_EQ(get_conv_exactness(Kernel::Generic, classify), Exactness::Tolerance);
}

TEST(Sensitivity, ANormReliesOnlyOnZeroRegions) {
  const Tail written_out = [](Sketch& s, const std::string& x) {
    s.add("Div", {x, s.add("Sqrt", {s.add("ReduceMean", {s.add("Mul", {x, x})})})});
  };
  const Tail fused = [](Sketch& s, const std::string& x) {
    s.add("LayerNormalization", {x, s.weights({6})});
  };
  for (const Tail& norm : {written_out, fused}) {
    EXPECT_EQ(get_conv_exactness(Kernel::WithoutBias, norm), Exactness::Isolated);
    EXPECT_EQ(get_conv_exactness(Kernel::Positive, norm), Exactness::Tolerance);
  }
}

TEST(Sensitivity, ADifferenceReliesOnExactOperandsAndAShapeOnNothing) {
  const Tail difference = [](Sketch& s, const std::string& x) {
    s.add("Sqrt", {s.add("Sub", {s.add("Exp", {x}), s.number(1)})});
  };
  const Tail size = [](Sketch& s, const std::string& x) {
    s.cast(s.add("Shape", {x}), ElementType::Int32);
  };
  EXPECT_EQ(get_conv_exactness(Kernel::Positive, difference), Exactness::Isolated);
  EXPECT_EQ(get_conv_exactness(Kernel::Integer, size), Exactness::Tolerance);
}

TEST(Sensitivity, ABodyInheritsWhatTheOuterModelReliesOn) {
  Sketch s;
  s.input("x", {4});
  s.input("flag", {}, ElementType::Bool);
  const onnx_io::Graph body{.nodes = {{"Neg", {"x"}, {"negated"}}}, .outputs = {{"negated"}}};
  s.add("Floor", {s.add("If", {"flag"},
                        {{"then_branch", std::vector{body}}, {"else_branch", std::vector{body}}})});
  EXPECT_EQ(analyze_sensitivity(body_as_model(s.model, body, {})).exactness.at("negated"),
            Exactness::Exact);
}

TEST(Sensitivity, PackedRowsAreIsolatedUntilTheyAreUnpacked) {
  Sketch s;
  s.input("x", {8, 4});
  const std::string rows = s.add("Gather", {"x", s.add("NonZero", {"mask"})});
  const std::string packed = s.add("MatMul", {rows, s.weights({4, 4})});
  s.add("MatMul", {s.add("Gather", {packed, "positions"}), s.weights({4, 4})});
  const auto exactness = analyze_sensitivity(s.model).exactness;
  EXPECT_EQ(exactness, decltype(exactness)({{packed, Exactness::Isolated}}));
}

TEST(Sensitivity, OnlyAMutantThatMixesPositionsIsBarredFromAnIsolatedValue) {
  const Tensor conv = parse("x = input[1,4,16] w = weight[4,4,3] y = conv(x, w)");
  const Tensor shifted = corrected_mutant(conv, "shifted sums, as matmul");
  EXPECT_FALSE(
      permits_rewrite(Exactness::Isolated, corrected_mutant(conv, "F(4,3) on axis 2, as matmul")));
  EXPECT_TRUE(permits_rewrite(Exactness::Isolated, shifted));
  EXPECT_FALSE(permits_rewrite(Exactness::Exact, shifted));
}

}  // namespace
}  // namespace tensormend::test
