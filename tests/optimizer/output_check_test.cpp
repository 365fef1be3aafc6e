#include "optimizer/reference/output_check.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "optimizer/cleanup/changed_parts.h"
#include "optimizer/cleanup/cleanup.h"
#include "tests/support/models.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

constexpr double kAllowedError = 6e-5;

/// The error of a run that gives the model's outputs on `spoil` of each feed.
double error_with(const onnx_io::Model& model, const std::function<void(Feed&)>& spoil) {
  OutputCheck check(model, runtime(), Reference::of(model, runtime(), {}, 600), kAllowedError);
  check.add_samples({}, Deadline::never());
  return check
      .error_of([&](Feed feed) {
        spoil(feed);
        return Session(runtime(), model).run(feed);
      })
      .severity();
}

std::function<void(Feed&)> mapping(const std::string& input, double (*function)(double)) {
  return [=](Feed& feed) {
    const Array x = feed.at(input);
    feed[input] = Array::generate(x.type, x.shape, [&](int64_t i) { return function(x.at(i)); });
  };
}

TEST(OutputCheck, SeesFaultsThatNormalNumbersHide) {
  const onnx_io::Model model = model_of("x = input[1,2,16,64] w = weight[2,2,3,3] y = conv(x, w)");
  EXPECT_LT(error_with(model, [](Feed&) {}), kAllowedError);
  EXPECT_GT(error_with(model, mapping("x", [](double x) { return std::min(x, 200.0); })), 1e-2);
  EXPECT_GT(error_with(model, mapping("x", [](double x) { return x == 0 ? 1 : x; })), 1e-2);
}

TEST(OutputCheck, SeesAMaskThatIsIgnored) {
  const onnx_io::Model model = model_of("x = input[4,32] mask = input[4,32] y = mul(x, mask)");
  EXPECT_GT(error_with(model, mapping("mask", [](double) { return 1.0; })), 1e-2);
}

TEST(OutputCheck, BlamesNoRewriteForWhatTheLastDigitOfAnInputDoes) {
  // On a large offset the difference of two neighbours loses digits, on any runtime.
  const onnx_io::Model model = model_of(
      "x = input[2,65] a = view[2,64](x, at=[i0, i1]) b = view[2,64](x, at=[i0, i1 + 1])"
      "m = literal[1](values=[-1]) n = mul(b, m) y = add(a, n)");
  const auto rounded = [](double x) { return x + (std::fmod(x, 0.02) < 0.01 ? 1e-6 : -1e-6) * x; };
  EXPECT_LT(error_with(model, mapping("x", rounded)), kAllowedError);
}

TEST(OutputCheck, JudgesALongSumAgainstFloat64) {
  onnx_io::Model model = model_of("x = input[8000000] y = sum(x, axes=[0])");
  const Feed feed{{"x", Array::of({8'000'000}, std::vector(8'000'000, 0.1F))}};
  const Reference reference = Reference::of(model, runtime(), {.data = feed}, 600);
  const auto giving = [](float sum) {
    return [=](const Feed&) { return std::vector{Array::of({1}, {sum})}; };
  };
  ASSERT_GT(distance(giving(8e5F)(feed), reference.outputs).severity(), kAllowedError);
  OutputCheck check(model, runtime(), reference, kAllowedError);
  EXPECT_LT(check.error_of(giving(8e5F)).severity(), 1e-6);
  EXPECT_GT(check.error_of(giving(9e5F)).severity(), 1e-2);
}

TEST(OutputCheck, RunsIntegersBeyondZeroAndOne) {
  Sketch s;
  s.input("x", {32}, ElementType::Int64);
  s.output(s.cast("x", ElementType::Float));
  EXPECT_GT(error_with(s.model, mapping("x", [](double x) { return std::clamp(x, 0.0, 255.0); })),
            0.1);
}

TEST(OutputCheck, AddsItsOwnKindsToTheUsersData) {
  const onnx_io::Model model = model_of("x = input[4,32] y = pointwise(x, function=\"Abs\")");
  const TestInputs inputs{.data = {{"x", Array::of({4, 32}, std::vector(128, 1.0F))}}};
  OutputCheck check(model, runtime(), Reference::of(model, runtime(), inputs, 600), kAllowedError);
  check.add_samples(inputs, Deadline::never());
  EXPECT_GT(check.error_of([](const Feed& feed) { return std::vector{feed.at("x")}; }).norm, 0.1);
}

TEST(Distance, ASentinelHidesNoOtherError) {
  const auto measure = [](const std::vector<float>& actual) {
    return distance(std::vector{Array::of({4}, actual)},
                    std::vector{Array::of({4}, {-1e9F, 1, -2, 3})})
        .severity();
  };
  EXPECT_GT(measure({-1e9F, 1, 2, 3}), 0.1);
  EXPECT_GT(measure({-2e9F, 1, -2, 3}), 0.1);
  EXPECT_LT(measure({-1e9F + 64, 1, -2, 3}), 1e-6);
}

TEST(Reference, PrefersDataOnWhichAllOutputsAreFinite) {
  onnx_io::Model model = model_of("x = input[64] y = pointwise(x, function=\"Abs\")");
  model.graph.nodes[0].op_type = "Log";
  EXPECT_FALSE(Reference::of(model, runtime(), {}, 600).outputs.at(0).has_non_finite());
}

TEST(ChangedParts, AreRunWithoutTheNodeThatCannotBe) {
  onnx_io::Model before = model_of("x = input[4] w = weight[4] y = add(x, w)");
  const std::string w = before.graph.initializers.at(0).name;
  before.graph.nodes = {{"Neg", {w}, {"minus"}},
                        {"Identity", {"x"}, {"same"}},
                        {.op_type = "Mystery",
                         .inputs = {"same", "minus"},
                         .outputs = {"u"},
                         .domain = "my",
                         .opaque = true},
                        {"Identity", {"u"}, {"unknown"}},
                        {"Relu", {"unknown"}, {"y"}}};
  before.opsets.push_back({"my", 1});
  fence_off_unknown_values(before, {});
  onnx_io::Model after = before;
  clean_up(after, {}, {runtime(), Deadline::never()});
  EXPECT_EQ(operators_of(after), "Mystery Identity Relu");
  const auto error_of = [&](const onnx_io::Model& model) {
    return error_of_changed_parts(before, model, {}, runtime(), 600).severity();
  };
  EXPECT_EQ(error_of(after), 0);

  onnx_io::Model wrong_fold = after;
  wrong_fold.graph.initializers.back().array = Array::of({4}, {1, 2, 3, 4});
  EXPECT_GT(error_of(wrong_fold), 0.1);
  onnx_io::Model wrong_read = after;
  std::ranges::reverse(wrong_read.graph.nodes[0].inputs);
  EXPECT_GT(error_of(wrong_read), 0.1);
}

/// A product between two quantizers, the first of which has the given step, or is missing for 0.
onnx_io::Model quantized_layer(float step, float gain = 1) {
  Sketch s;
  s.input("x", {64, 32});
  const auto rounded = [&](const std::string& x, float scale) {
    if (scale == 0) return x;
    const std::string zero =
        s.constant(Array::generate(ElementType::Int8, {}, [](int64_t) { return 0.0; }));
    return s.add("DequantizeLinear",
                 {s.add("QuantizeLinear", {x, s.number(scale), zero}), s.number(scale), zero});
  };
  const std::string weights = s.constant(evaluated(weight("w", {32, 32})));
  const std::string product =
      s.add("Mul", {s.add("MatMul", {rounded("x", step), weights}), s.number(gain)});
  s.model.graph.nodes.push_back({"Identity", {rounded(product, 0.1F)}, {"y"}});
  s.output("y");
  return s.model;
}

TEST(OutputCheck, AllowsOtherRoundingButNoMoreOrLessOfIt) {
  const onnx_io::Model model = quantized_layer(0.1F);
  OutputCheck check(model, runtime(), Reference::of(model, runtime(), {}, 60), 1e-4);
  const auto error_of = [&](const onnx_io::Model& other) {
    return check.error_of(ort_runner(runtime(), other).run);
  };
  const Distance alike = error_of(quantized_layer(0.099F));
  EXPECT_TRUE(alike.within(1e-4));
  EXPECT_GT(alike.from_unrounded[1], 1e-3);
  EXPECT_FALSE(error_of(quantized_layer(0.4F)).within(1e-4));
  EXPECT_FALSE(error_of(quantized_layer(0)).within(1e-4));
  EXPECT_FALSE(error_of(quantized_layer(0.1F, 1.1F)).within(1e-4));
}

}  // namespace
}  // namespace tensormend::test
