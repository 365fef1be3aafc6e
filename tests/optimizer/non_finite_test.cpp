#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "compiler/frontend/from_model.h"
#include "mltp/parse.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/export.h"
#include "onnx_io/finite_guard.h"
#include "onnx_io/finite_regions.h"
#include "onnx_io/write.h"
#include "runtime/ort/feed.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

constexpr std::string_view kPaddedLayers =
    "x = input[1,16,12,12] w = weight[16,16,3,3] v = weight[16,16,3,3]"
    "a = conv(x, w, before=[1,1], after=[1,1]) r = pointwise(a, function=\"Abs\")"
    "y = conv(r, v, before=[1,1], after=[1,1])";

/// A model in which Toom-Cook replaces each convolution.
struct Tiled {
  explicit Tiled(const onnx_io::Model& model,
                 std::string_view steps = "F(4,3) on axis 2, F(4,3) on axis 3, as matmul")
      : import(onnx_io::import_model(model)) {
    for (size_t i = 0; i < import.lowerings.size(); ++i) {
      const onnx_io::Node& node = import.model.graph.nodes[i];
      if (!node.is("Conv")) continue;
      replacements.push_back({node.outputs[0], corrected_mutant(import.lowerings[i], steps)});
    }
  }

  onnx_io::Model guarded(onnx_io::Folding folding = onnx_io::Folding::Ahead) {
    return splice_behind_finite_guards(import, replacements, std::ref(weights), folding);
  }

  native::Plan plan(std::span<const NamedTensor> chosen) {
    return make_plan(cpu_backend(), lower_graph(native::graph_of(import, chosen), cpu_backend()),
                     std::ref(weights));
  }

  [[nodiscard]] Feed feed_with(float pixel) const {
    const Array x = random_feed(import.model, 0).at("x");
    return {{"x", Array::generate(x.type, x.shape,
                                  [&](int64_t i) { return i == 65 ? pixel : x.at(i); })}};
  }

  [[nodiscard]] double error_of(const Runner& runner, const Feed& feed) const {
    return distance(runner.run(feed), Session(runtime(), import.model).run(feed)).severity();
  }

  onnx_io::Import import;
  onnx_io::DerivedWeights weights{import};
  std::vector<NamedTensor> replacements;
};

constexpr std::array kPixels{1.0F, std::numeric_limits<float>::quiet_NaN(),
                             std::numeric_limits<float>::infinity(), 2.0F};

/// The logarithm of a pixel that is exactly zero is an infinity which no input has.
onnx_io::Model with_a_logarithm_between() {
  onnx_io::Model model = model_of(kPaddedLayers);
  std::vector<onnx_io::Node>& nodes = model.graph.nodes;
  const std::string read = std::exchange(nodes.back().inputs[0], "log");
  nodes.insert(
      nodes.end() - 1,
      {{"Mul", {read, "x"}, {"gated"}}, {"Abs", {"gated"}, {"size"}}, {"Log", {"size"}, {"log"}}});
  return model;
}

TEST(NonFinite, OnlyAProgramThatMixesOrAddsWeightsNeedsFiniteData) {
  const auto needs = [](std::string_view end) {
    return onnx_io::needs_finite_data(parse(fmt::format("x = input[4,4] w = weight[4,4] {}", end)));
  };
  EXPECT_FALSE(needs("y = matmul(x, w)"));
  EXPECT_FALSE(needs("c = concat(w, w, axis=1) y = matmul(x, c)"));
  EXPECT_TRUE(needs("s = add(w, w) y = matmul(x, s)"));
  EXPECT_TRUE(needs("p = view[4,5](w, at=[i0, i1]) y = matmul(x, p)"));
}

TEST(NonFinite, AnUnguardedTileSpreadsAMissingPixel) {
  Tiled tiled(model_of(kPaddedLayers));
  const onnx_io::Model bare =
      splice(tiled.import.model, tiled.replacements, std::ref(tiled.weights));
  EXPECT_LT(tiled.error_of(ort_runner(runtime(), bare), tiled.feed_with(kPixels[0])), 1e-4);
  EXPECT_EQ(tiled.error_of(ort_runner(runtime(), bare), tiled.feed_with(kPixels[1])), INFINITY);
}

TEST(NonFinite, AGuardedModelIsNonFiniteJustWhereTheOriginalIs) {
  for (const int64_t opset : {7, 13, 21}) {
    for (const auto folding : {onnx_io::Folding::Ahead, onnx_io::Folding::AtLoad}) {
      Tiled tiled(model_of(kPaddedLayers, opset));
      const onnx_io::Model model = tiled.guarded(folding);
      EXPECT_THAT(operators_of(model), testing::EndsWith("Less If"));
      const Runner runner = ort_runner(runtime(), model);
      for (const float pixel : kPixels) {
        const double error = tiled.error_of(runner, tiled.feed_with(pixel));
        EXPECT_LT(error, 1e-4);
        EXPECT_EQ(error > 0, std::isfinite(pixel)) << "it took the wrong branch";
      }
    }
  }
}

TEST(NonFinite, AnOldOpsetGetsNoConstantOfIntegers) {
  onnx_io::Model old = model_of(kPaddedLayers, 8);
  old.ir_version = 3;
  for (const auto& weight : std::exchange(old.graph.initializers, {})) old.add_initializer(weight);
  Tiled tiled(old);
  const onnx_io::Model model = tiled.guarded(onnx_io::Folding::AtLoad);
  int constants = 0;
  for_each_subgraph(model.graph.nodes.back(), [&](const onnx_io::Graph& branch) {
    for_each_tensor(branch, [&](const onnx_io::StoredTensor& tensor) {
      EXPECT_TRUE(is_floating(tensor.array.type));
      ++constants;
    });
  });
  EXPECT_GT(constants, 0);
  EXPECT_LT(tiled.error_of(ort_runner(runtime(), model), tiled.feed_with(1)), 1e-4);
}

TEST(NonFinite, AGuardComesOffAgainForAPlan) {
  Tiled tiled(model_of(kPaddedLayers));
  const onnx_io::Model model = without_finite_guards(tiled.guarded());
  EXPECT_THAT(operators_of(model), testing::EndsWith("Conv Abs Conv"));
  EXPECT_EQ(tiled.error_of(ort_runner(runtime(), model), tiled.feed_with(1)), 0);
}

TEST(NonFinite, BothBranchesShareOneCopyOfAWeight) {
  Tiled tiled(model_of(kPaddedLayers));
  const auto folding = onnx_io::Folding::AtLoad;
  const onnx_io::Model bare =
      splice(tiled.import.model, tiled.replacements, std::ref(tiled.weights), folding);
  EXPECT_LT(weight_bytes(tiled.guarded(folding)), weight_bytes(bare) + 1000);
}

TEST(NonFinite, APlanTakesItsPlainPathAndComesBack) {
  Tiled tiled(model_of(kPaddedLayers));
  const Runner runner = plan_runner(with_plain(tiled.plan(tiled.replacements), tiled.plan({})), {});
  for (const float pixel : kPixels) EXPECT_LT(tiled.error_of(runner, tiled.feed_with(pixel)), 1e-4);
}

TEST(NonFinite, AnInfinityFromWithinTheModelIsSeenToo) {
  Tiled tiled(with_a_logarithm_between());
  std::vector<std::string> watched;
  for (const auto& region : finite_regions(tiled.import, tiled.replacements))
    watched.append_range(region.watched);
  EXPECT_THAT(watched, testing::ElementsAre("x", "log"));

  const Feed feed = tiled.feed_with(0);
  const Array expected = Session(runtime(), tiled.import.model).run(feed).at(0);
  for (const Runner& runner :
       {ort_runner(runtime(), tiled.guarded()),
        plan_runner(with_plain(tiled.plan(tiled.replacements), tiled.plan({})), {})}) {
    const Array actual = runner.run(feed).at(0);
    int64_t lost = 0;
    for (int64_t i = 0; i < actual.size(); ++i) {
      ASSERT_EQ(std::isfinite(actual.at(i)), std::isfinite(expected.at(i)));
      lost += std::isfinite(actual.at(i)) ? 0 : 1;
    }
    EXPECT_EQ(lost, 16 * 3 * 3);
  }
}

TEST(NonFinite, NeitherAnAttentionMaskNorTheScoresAreWatched) {
  Sketch s;
  s.input("x", {1, 16, 12, 12});
  s.input("mask", {1, 1, 1, 12});
  const std::string shares =
      s.add("Softmax", {s.add("Add", {s.add("MatMul", {"x", "x"}), "mask"})});
  const std::string mixed = s.add("MatMul", {shares, "x"});
  s.output(s.add("Conv", {mixed, s.weights({16, 16, 3, 3})}, {{"pads", Shape{1, 1, 1, 1}}}));
  Tiled tiled(s.model);
  const auto regions = finite_regions(tiled.import, tiled.replacements);
  ASSERT_EQ(regions.size(), 1);
  EXPECT_THAT(regions[0].watched, testing::ElementsAre(mixed));

  const Runner runner = plan_runner(with_plain(tiled.plan(tiled.replacements), tiled.plan({})), {});
  for (const float pixel : kPixels) {
    Feed feed = tiled.feed_with(pixel);
    feed["mask"] = Array::generate(ElementType::Float, {1, 1, 1, 12}, [](int64_t key) {
      return key < 9 ? 0 : std::numeric_limits<float>::lowest();
    });
    EXPECT_LT(tiled.error_of(runner, feed), 1e-4);
  }
}

/// Returns the fraction of output elements whose error exceeds `1e-3 * max(|expected|, 1)`, for the
/// guarded model or else the plan of `tiled`. It is negative if the fallback path has run.
double get_wrong_fraction(Tiled& tiled, bool as_plan,
                          const std::function<double(int64_t)>& element) {
  const Array like = tiled.feed_with(0).at("x");
  const Feed feed{{"x", Array::generate(like.type, like.shape, element)}};
  const native::Plan fallback = tiled.plan({});
  const Array expected =
      (as_plan ? plan_runner(fallback, {}) : ort_runner(runtime(), tiled.import.model))
          .run(feed)[0];
  const Array actual =
      (as_plan ? plan_runner(with_plain(tiled.plan(tiled.replacements), fallback), {})
               : ort_runner(runtime(), tiled.guarded()))
          .run(feed)[0];
  if (std::ranges::equal(actual.bytes, expected.bytes)) return -1;
  const auto wrong_count =
      std::ranges::count_if(std::views::iota(0Z, actual.size()), [&](int64_t i) {
        return !(std::abs(actual.at(i) - expected.at(i)) <=
                 1e-3 * std::max(std::abs(expected.at(i)), 1.0));
      });
  return static_cast<double>(wrong_count) / static_cast<double>(actual.size());
}

double get_ordinary_element(int64_t i) { return std::sin(1.7 * static_cast<double>(i * i % 1009)); }

TEST(Outliers, TakeTheFallbackPathAndZeroRegionsDoNot) {
  Tiled tiled(model_of("x = input[1,3,24,24] w = weight[16,3,3,3] y = conv(x, w)"));
  for (const bool as_plan : {false, true}) {
    const auto run_with_fill = [&](double fill, bool (*is_filled)(int64_t)) {
      return get_wrong_fraction(
          tiled, as_plan, [&](int64_t i) { return is_filled(i) ? fill : get_ordinary_element(i); });
    };
    EXPECT_EQ(run_with_fill(0, [](int64_t i) { return i / 24 % 24 < 9; }), 0);
    EXPECT_EQ(get_wrong_fraction(tiled, as_plan, [](int64_t i) { return i == 303 ? -9999 : 0; }),
              -1);
    EXPECT_EQ(run_with_fill(100, [](int64_t i) { return i == 303; }), 0);
    EXPECT_EQ(run_with_fill(-9999, [](int64_t i) { return i == 303; }), -1);
    EXPECT_EQ(run_with_fill(-9999, [](int64_t i) { return i / 24 % 24 > 2; }), -1);
  }
}

TEST(Outliers, ASignalMayFadeAndAMeanIsSubtractedBeforeTheTest) {
  const auto make_tiled = [](float mean) {
    Sketch s;
    s.input("x", {1, 4, 600});
    const std::string centred = s.add("Sub", {"x", s.number(mean)});
    s.output(s.add("Conv", {centred, s.weights({8, 4, 3})}));
    return Tiled(s.model, "F(4,3) on axis 2, as matmul");
  };
  Tiled plain = make_tiled(0);
  Tiled offset = make_tiled(1e5F);
  for (const bool as_plan : {false, true}) {
    const auto fade = [](int64_t i) {
      return get_ordinary_element(i) * std::exp(-0.02 * static_cast<double>(i % 600));
    };
    const auto zero_fill = [](int64_t i) { return i == 303 ? 0 : 1e5 + get_ordinary_element(i); };
    const auto fill_in_silence = [](int64_t i) {
      return i == 450 ? 5000 : i % 600 < 300 ? get_ordinary_element(i) : 0;
    };
    EXPECT_EQ(get_wrong_fraction(plain, as_plan, fade), 0);
    EXPECT_EQ(get_wrong_fraction(plain, as_plan, fill_in_silence), -1);
    EXPECT_EQ(get_wrong_fraction(offset, as_plan, zero_fill), -1);
  }
}

TEST(Outliers, AMaskBetweenTwoProductsIsTestedAfterItIsAdded) {
  Sketch s;
  s.input("x", {1, 4, 12, 12});
  s.input("mask", {1, 1, 10, 10});
  const std::string masked = s.add("Add", {s.add("Conv", {"x", s.weights({4, 4, 3, 3})}), "mask"});
  s.output(s.add("Conv", {masked, s.weights({4, 4, 3, 3})}));
  const Tiled tiled(s.model);
  EXPECT_TRUE(
      finite_regions(tiled.import, tiled.replacements).back().outlier_tests.contains(masked));
}

TEST(NonFinite, ARegionEndsBeforeItsValuesCanOverflow) {
  Sketch s;
  s.input("x", {1, 4, 12, 12});
  std::string value = "x";
  for (int layer = 0; layer < 4; ++layer) {
    const Array weights = Array::generate(ElementType::Float, {4, 4, 3, 3},
                                          [](int64_t i) { return 1e8 * get_ordinary_element(i); });
    value = s.add("Relu", {s.add("Conv", {value, s.constant(weights)}, {{"pads", Shape(4, 1)}})});
  }
  s.output(value);
  Tiled tiled(s.model);
  // The original stays just finite at this scale, and the sums within a tile do not.
  const auto large = [](int64_t i) { return 2e4 * get_ordinary_element(i); };
  for (const bool as_plan : {false, true}) {
    const Feed feed{{"x", Array::generate(ElementType::Float, {1, 4, 12, 12}, large)}};
    const Runner runner =
        as_plan ? plan_runner(with_plain(tiled.plan(tiled.replacements), tiled.plan({})), {})
                : ort_runner(runtime(), tiled.guarded());
    EXPECT_LT(tiled.error_of(runner, feed), 1e-4);
  }
}

TEST(NonFinite, APlanStoresWhatItsPathsShareOnce) {
  Tiled tiled(model_of(kPaddedLayers));
  const native::Plan plan = tiled.plan({});
  EXPECT_LE(with_plain(plan, plan).constants.size(), native::aligned(plan.constants.size()));
}

}  // namespace
}  // namespace tensormend::test
