#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "compiler/frontend/from_model.h"
#include "mltp/evaluate.h"
#include "onnx_io/quantization.h"
#include "optimizer/targets/native/zero_points.h"
#include "runtime/cpu/isa.h"
#include "runtime/measure/distance.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using namespace native;

class EachIsa : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const cpu::Isa* isa = cpu::find_isa(GetParam());
    if (!isa->available()) GTEST_SKIP() << "this processor lacks it";
    backend_ = make_backend({.threads = 2, .isa = isa}, cpu_backend().device, database_);
  }

  /// By kernels alone.
  std::vector<Array> run(const onnx_io::Model& model, const Feed& feed) {
    onnx_io::Observed observed;
    if (!model.graph.nodes.back().standard()) {
      const Array like = ort_runner(runtime(), model).run(feed).front();
      observed.types[model.graph.outputs[0].name] = onnx_io::TensorType::of(like.type, like.shape);
    }
    const onnx_io::Import import = import_model(model, onnx_io::Rules::All, observed);
    EXPECT_TRUE(is_wholly_native(import));
    onnx_io::DerivedWeights weights(import);
    return plan_runner(
               make_plan(backend_, lower_graph(graph_of(import), backend_), std::ref(weights)), {})
        .run(feed);
  }

  int64_t among(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// Mostly at the ends of the range.
  Array extremes(ElementType type, const Shape& shape, Range range = {-128, 255}) {
    const int64_t least = std::max<int64_t>(range.min, type == ElementType::Int8 ? -128 : 0);
    const int64_t most = std::min<int64_t>(range.max, type == ElementType::Int8 ? 127 : 255);
    const int64_t usual = among({least, most});
    return Array::generate(type, shape, [&](int64_t) {
      const auto any = least + static_cast<int64_t>(random_() % (most - least + 1));
      return static_cast<double>(among({usual, usual, usual, least, most, any}));
    });
  }

  static void declare(Sketch& s, const Feed& feed) {
    for (const auto& [name, array] : feed)
      s.model.graph.inputs.push_back({name, onnx_io::TensorType::of(array.type, array.shape)});
  }

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  Database database_;
  Backend backend_;
};

/// In float64, which is exact here.
Array evaluated_in_integers(const Op& op, const Feed& arrays, const Shape& shape_of_b) {
  const auto less = [&](const std::string& x, const Tensor& zero) {
    return make(Add{}, {input(x, arrays.at(x).shape), make(Mul{}, {zero, scalar(-1)})});
  };
  const Tensor program = make(op, {less("x", input("a", {})), less("w", input("b", shape_of_b))});
  const std::vector<double> sums =
      evaluate(program, [&](const Input& variable) -> Elements<double> {
        return std::bind_front(&Array::at, arrays.at(variable.name));
      });
  return Array::generate(ElementType::Int32, program->shape, [&](int64_t i) { return sums[i]; });
}

TEST_P(EachIsa, IntegerProductsOfExtremeValuesAreExact) {
  for (int turn = 0; turn < 12; ++turn) {
    const auto any_byte = [&] {
      return among({0, 1}) == 0 ? ElementType::Uint8 : ElementType::Int8;
    };
    const bool convolves = turn % 3 != 0;
    const int64_t groups = convolves ? among({1, 1, 2, 5}) : 1;
    const int64_t channels = groups > 1  ? among({1, 4})
                             : convolves ? among({3, 8, 36})
                                         : among({7, 1030});
    const int64_t filters = groups * among({1, 3, 19, 48});
    const int64_t taps = among({1, 3});
    const Conv conv{
        {Shape(2, among({1, 2})), Shape(2, among({1, 2})), {1, 0}, {among({0, 2}), 1}, groups}};
    // Small weights have a faster instruction on some processors.
    const Range range = turn % 4 == 0 ? Range{-64, 64} : Range{-128, 255};
    Feed feed{{"x", extremes(any_byte(), convolves ? Shape{2, groups * channels, 7, 9}
                                                   : Shape{2, 7, channels})}};
    feed["a"] = extremes(feed["x"].type, {});
    const Array w = extremes(
        any_byte(), convolves ? Shape{filters, channels, taps, taps} : Shape{channels, filters},
        range);
    const Array b = extremes(w.type, {filters}, turn % 2 == 0 ? Range() : range);

    Sketch s;
    declare(s, feed);
    const bool knows_zero = turn % 5 < 2;
    const std::vector<std::string> inputs{"x", s.constant(w),
                                          knows_zero ? s.constant(feed["a"]) : "a", s.constant(b)};
    const std::vector<onnx_io::Attribute> window{{"strides", conv.strides},
                                                 {"dilations", conv.dilations},
                                                 {"pads", chain(conv.before, conv.after)},
                                                 {"group", groups}};
    s.output(convolves ? s.add("ConvInteger", inputs, window) : s.add("MatMulInteger", inputs),
             ElementType::Int32);
    const std::vector<Array> actual = run(s.model, feed);
    feed.insert({{"w", w}, {"b", b}});
    const Array expected = convolves ? evaluated_in_integers(conv, feed, {filters, 1, 1, 1})
                                     : evaluated_in_integers(MatMul{}, feed, {filters});
    EXPECT_EQ(distance(actual, {&expected, 1}).norm, 0) << "turn " << turn;
  }
}

TEST_P(EachIsa, HalvesWidenAndRoundExactly) {
  for (const ElementType type : {ElementType::Float16, ElementType::BFloat16}) {
    std::vector<uint16_t> bits(std::from_range, std::views::iota(0, 1 << 16));
    bits.resize(bits.size() + 3);
    const Array halves = Array::adopt(type, {std::ssize(bits)}, bits);
    // Every third is a tie between two neighbours.
    const Array floats = Array::generate(ElementType::Float, halves.shape, [&](int64_t i) {
      return std::lerp(halves.at(i), halves.at((i + 1) % halves.size()),
                       std::array{0.5, 0.3, 0.7}[i % 3]);
    });
    const Feed feed{{"halves", halves}, {"floats", floats}};
    Sketch s;
    declare(s, feed);
    s.output(s.cast("halves", ElementType::Float));
    s.output(s.cast("floats", type), type);
    s.output(s.add("Neg", {s.add("Neg", {s.cast(s.constant(halves), ElementType::Float)})}));
    const Array wide = halves.as(ElementType::Float);
    EXPECT_EQ(distance(run(s.model, feed), std::vector{wide, floats.as(type), wide}).peak, 0)
        << format_as(type);
  }
}

TEST_P(EachIsa, QuantizersGiveOnnxRuntimesBytesAtTiesAndEdges) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> ties{kInfinity, -kInfinity, 1e20F, -0.0F, 0};
  for (int i = -300; i < 300; ++i) ties.push_back(static_cast<float>(i) / 4);
  const Shape shape{5, std::ssize(ties) / 5};
  const Feed feed{{"x", Array::of(shape, ties)},
                  {"flat", Array::generate(ElementType::Float, shape, [](int64_t) { return 0.0; })},
                  {"wave", evaluated(input("wave", shape))}};
  Sketch s;
  declare(s, feed);
  for (const ElementType type : {ElementType::Uint8, ElementType::Int8}) {
    const std::string zero = s.constant(Array::generate(type, {}, [](int64_t) { return 3.0; }));
    s.output(s.add("QuantizeLinear", {"x", s.number(0.5F), zero}), type);
    s.output(s.add("QuantizeLinear", {"wave", s.number(0), zero}), type);
  }
  // Half of these sums are ties.
  const auto rounded = [&](const std::string& x) {
    return s.add("DequantizeLinear",
                 {s.add("QuantizeLinear", {x, s.number(0.013F)}), s.number(0.013F)});
  };
  const std::string sum = s.add("Add", {rounded("wave"), rounded("x")});
  s.output(sum);
  s.output(s.add("QuantizeLinear", {sum, s.number(0.026F)}), ElementType::Uint8);
  for (const std::string name : {"flat", "wave"}) {
    s.model.graph.nodes.push_back(
        {"DynamicQuantizeLinear", {name}, {name + "q", name + "s", name + "z"}});
    s.output(name + "q", ElementType::Uint8);
    s.output(name + "s");
    s.output(name + "z", ElementType::Uint8);
  }
  EXPECT_EQ(distance(run(s.model, feed), ort_runner(runtime(), s.model).run(feed)).peak, 0);
}

TEST_P(EachIsa, OnnxRuntimesOwnQuantizedOperatorsAgree) {
  const auto expect_agreement = [&](Sketch s, const Feed& feed, double tolerance) {
    declare(s, feed);
    s.model.graph.nodes.back().domain =
        s.model.opsets.emplace_back(std::string(onnx_io::kOrtDomain), 1).domain;
    EXPECT_LE(distance(run(s.model, feed), ort_runner(runtime(), s.model).run(feed)).severity(),
              tolerance)
        << s.model.graph.nodes.back().op_type;
  };
  for (const int64_t terms : {96, 64}) {
    Sketch s;
    std::vector<std::string> inputs{"x",
                                    s.constant(extremes(ElementType::Uint8, {37, terms / 32, 16})),
                                    s.weights({37 * terms / 32})};
    if (terms == 96)
      inputs.insert(inputs.end(),
                    {s.constant(extremes(ElementType::Uint8, {74})), "", s.weights({37})});
    s.output(s.add(
        "MatMulNBits", inputs,
        {{"K", terms}, {"N", int64_t{37}}, {"bits", int64_t{4}}, {"block_size", int64_t{32}}}));
    expect_agreement(s, {{"x", evaluated(input("x", {2, 3, terms}))}}, 1e-5);
  }
  for (const char* op_type : {"QLinearLeakyRelu", "QLinearSigmoid"}) {
    Sketch s;
    const std::string zero =
        s.constant(Array::generate(ElementType::Int8, {}, [](int64_t) { return 3.0; }));
    s.output(s.add(op_type, {"x", s.number(0.11F), zero, s.number(0.013F), zero}),
             ElementType::Int8);
    expect_agreement(s, {{"x", extremes(ElementType::Int8, {900})}}, 0);
  }
  for (const char* op_type : {"QLinearAdd", "QLinearMul"}) {
    Sketch s;
    const std::string zero =
        s.constant(Array::generate(ElementType::Uint8, {}, [](int64_t) { return 8.0; }));
    s.output(s.add(op_type, {"x", s.number(1), zero, "y", s.number(2), zero, s.number(0.5F), zero}),
             ElementType::Uint8);
    expect_agreement(s,
                     {{"x", extremes(ElementType::Uint8, {3, 21}, {0, 30})},
                      {"y", extremes(ElementType::Uint8, {21}, {0, 30})}},
                     0);
  }
}

INSTANTIATE_TEST_SUITE_P(Quantized, EachIsa,
                         testing::Values("x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v3-vnni",
                                         "x86-64-v4-vnni"));

TEST(IntegerProducts, ThatCouldOverflowOrMixTypesStayWithOnnxRuntime) {
  const auto has_kernel = [](int64_t terms, ElementType type_of_zero) {
    const auto ones = [](ElementType type, const Shape& shape) {
      return Array::generate(type, shape, [](int64_t) { return 1.0; });
    };
    Sketch s;
    s.input("x", {2, static_cast<int>(terms)}, ElementType::Uint8);
    s.output(s.add("MatMulInteger", {"x", s.constant(ones(ElementType::Uint8, {terms, 2})),
                                     s.constant(ones(type_of_zero, {}))}),
             ElementType::Int32);
    return is_wholly_native(import_model(s.model));
  };
  EXPECT_TRUE(has_kernel(33'025, ElementType::Uint8));
  EXPECT_FALSE(has_kernel(33'026, ElementType::Uint8));
  EXPECT_FALSE(has_kernel(8, ElementType::Int8));
}

TEST(ZeroPoints, NeedThePaddingToHoldThem) {
  const Tensor conv = make(Conv{{.before = {1, 1}, .after = {1, 1}}},
                           {input("x", {1, 4, 6, 6}), weight("w", {2, 4, 3, 3})});
  EXPECT_TRUE(verify(with_zero_points(conv), with_zero_points_corrected(conv)).equal());
  const Verdict plain = verify(with_zero_points(conv), with_zero_points_corrected(conv, false));
  EXPECT_EQ(plain.kind, Verdict::Kind::Differs);
  EXPECT_TRUE(
      std::ranges::any_of(spatial(plain.witness), [](int64_t i) { return i == 0 || i == 5; }));
}

}  // namespace
}  // namespace tensormend::test
