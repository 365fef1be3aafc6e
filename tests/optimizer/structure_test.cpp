#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "mltp/verify/verify.h"
#include "mutant_generator/step_search.h"
#include "onnx_io/export.h"
#include "onnx_io/finite_regions.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/prepare/structured_weights.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

Array elements(const Shape& shape, const std::function<double(const Position&)>& element) {
  return Array::generate(ElementType::Float, shape,
                         [&](int64_t i) { return element(position_at(i, shape)); });
}

double noise(const Position& at) {
  return static_cast<double>(scramble(Digest::of(fmt::to_string(at)).low) % 2001) / 1000 - 1;
}

/// Cosines and then sines, under a Hann window.
Array fourier_basis(int64_t length, double flaw = 0) {
  const int64_t bins = length / 2 + 1;
  return elements({2 * bins, 1, length}, [=](const Position& at) {
    const double turn =
        2 * std::numbers::pi * static_cast<double>(at[2]) / static_cast<double>(length);
    const double angle = turn * static_cast<double>(at[0] % bins);
    return (at[0] < bins ? std::cos(angle) : -std::sin(angle)) * (1 - std::cos(turn)) / 2 +
           (at == Position{bins - 2, 0, length / 2 - 1} ? flaw : 0);
  });
}

onnx_io::Model product_by(const char* op_type,
                          const std::vector<std::variant<int, const char*>>& axes,
                          const Array& weights, std::vector<onnx_io::Attribute> attributes = {}) {
  Sketch s;
  s.input("x", axes);
  s.output(s.add(op_type, {"x", s.constant(weights)}, std::move(attributes)));
  return s.model;
}

/// Of the products that depend on the input.
double multiplications_of(const Tensor& program) {
  double count = 0;
  for (const Tensor& node : varying_nodes(program))
    count +=
        is_product(*node) ? size_of(node->shape) * size_of(node->formula[0].summed.typical()) : 0;
  return count;
}

/// The share of the multiplications that the cheapest such mutant has, once it is proved and run.
double share_left(const onnx_io::Model& model, std::string_view name) {
  onnx_io::Import import = onnx_io::import_model(model);
  expose_structured_weights(import);
  const Tensor piece = import.lowerings.at(0);
  std::vector<Mutant> mutants =
      search_steps(piece, std::vector<std::string>{"toom-cook", "enumerator"}, 3);
  std::erase_if(mutants, [&](const Mutant& mutant) { return mutant.family != name; });
  if (mutants.empty()) return 1;
  const Tensor best = std::ranges::min(each(mutants, &Mutant::program), {}, multiplications_of);
  EXPECT_TRUE(verify(piece, best).equal());
  EXPECT_TRUE(onnx_io::needs_finite_data(best));
  onnx_io::DerivedWeights weights(import);
  const NamedTensor output{model.graph.outputs[0].name, best};
  EXPECT_LT(error_between(model, onnx_io::splice(model, {&output, 1}, std::ref(weights))), 3e-6);
  return multiplications_of(best) / multiplications_of(piece);
}

TEST(StructuredWeights, AFourierBasisRunsInTwoStages) {
  EXPECT_LT(
      share_left(product_by("Conv", {2, 1, 1500}, fourier_basis(400), {{"strides", Shape{160}}}),
                 "factor"),
      0.3);
  EXPECT_LT(share_left(product_by("ConvTranspose", {1, 258, 40}, fourier_basis(256),
                                  {{"strides", Shape{64}}}),
                       "factor"),
            0.4 / 64);
}

TEST(StructuredWeights, OneFlawInABasisIsNotRoundedAway) {
  EXPECT_EQ(share_left(product_by("Conv", {2, 1, 1500}, fourier_basis(400, 2e-6),
                                  {{"strides", Shape{160}}}),
                       "factor"),
            1);
}

TEST(StructuredWeights, TheFourierOperatorsGetTheSameForm) {
  Sketch s;
  s.input("x", {1, 2000, 1});
  s.output(s.add("STFT", {"x", s.integer(64), s.weights({256})}));
  EXPECT_LT(share_left(s.model, "factor"), 0.4);
  Sketch t;
  t.input("x", {5, 256, 2});
  t.output(t.add("DFT", {"x"}, {{"inverse", int64_t{1}}}));
  EXPECT_LT(share_left(t.model, "factor"), 0.2);
}

TEST(StructuredWeights, SeparableKernelsRunAxisByAxis) {
  const auto blur = [](double tiny_row) {
    return elements({3, 1, 11, 11}, [=](const Position& at) {
      return at[2] == 10 && tiny_row != 0 ? tiny_row * noise(at)
                                          : noise({at[0], at[2]}) * noise({at[3]});
    });
  };
  const std::vector<onnx_io::Attribute> depthwise{{"group", int64_t{3}}, {"pads", Shape(4, 5)}};
  EXPECT_LT(share_left(product_by("Conv", {1, 3, 20, 20}, blur(0), depthwise), "factor"), 0.2);
  // A small row counts as much as a large one, since its data may be large.
  EXPECT_EQ(share_left(product_by("Conv", {1, 3, 20, 20}, blur(1e-8), depthwise), "factor"), 1);
}

TEST(StructuredWeights, SymmetricFiltersTakeHalf) {
  for (const int64_t taps : {31, 32}) {
    const Array weights = elements({6, 2, taps}, [&](const Position& at) {
      return noise({at[0], at[1], std::min(at[2], taps - 1 - at[2])});
    });
    EXPECT_LT(share_left(product_by("Conv", {1, 2, 99}, weights), "mirror"), 0.52);
  }
}

onnx_io::Model decayed(double live, double dead) {
  return product_by("Conv", {1, 8, 9, 9}, elements({16, 8, 3, 3}, [=](const Position& at) {
                      return noise(at) * (at[0] % 3 == 1 ? live : dead);
                    }));
}

TEST(StructuredWeights, DeadFiltersAreSkipped) {
  EXPECT_LT(share_left(decayed(1, 0), "factor"), 0.4);
  EXPECT_EQ(share_left(decayed(1, 1e-30), "factor"), 1);
}

TEST(DenormalWeights, BecomeNormalAndKeepAnInfinityInfinite) {
  const auto raises = [](onnx_io::Model& model) {
    return clean_up(model, {}, {runtime(), Deadline(1e6)}).contains("raise-denormals");
  };
  onnx_io::Model model = decayed(1, 1e-39);
  const Feed feed{{"x", Array::generate(ElementType::Float, {1, 8, 9, 9},
                                        [](int64_t i) { return i == 40 ? HUGE_VAL : 1; })}};
  const Array before = Session(runtime(), model).run(feed).front();
  ASSERT_TRUE(raises(model));
  EXPECT_FALSE(raises(model));
  const Array after = Session(runtime(), model).run(feed).front();
  for (int64_t i = 0; i < before.size(); ++i)
    ASSERT_TRUE(before.at(i) == after.at(i) || std::abs(before.at(i) - after.at(i)) < 72e-24) << i;
  model = decayed(1e-36, 1e-39);
  EXPECT_FALSE(raises(model));
}

}  // namespace
}  // namespace tensormend::test
