#include <gtest/gtest.h>

#include <limits>

#include "compiler/frontend/from_model.h"
#include "optimizer/skip/skip_work.h"
#include "optimizer/targets/native/library_parts.h"
#include "runtime/measure/distance.h"
#include "tests/support/masks.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

enum class Readout : uint8_t { FirstToken, Mean, AllTokens };

struct Spelling {
  Readout readout = Readout::FirstToken;
  float filler = std::numeric_limits<float>::lowest();
  bool selects = false;  // with Where, and not Add
  bool causal = false;
};

/// Two layers of two heads.
onnx_io::Model encoder(const Spelling& spelling) {
  constexpr int64_t kWidth = 16;
  Sketch s;
  s.input("ids", {"n", "t"}, ElementType::Int64);
  s.input("mask", {"n", "t"}, ElementType::Int64);
  const std::string rows = s.add("Unsqueeze", {"mask", s.list({1, 2})});
  std::string live = s.cast(rows, ElementType::Bool);
  if (spelling.causal) {
    const std::string length = s.add("Gather", {s.add("Shape", {"ids"}), s.integer(1)});
    const std::string places = s.add("Range", {s.integer(0), length, s.integer(1)});
    live = s.add("And",
                 {live, s.add("LessOrEqual", {places, s.add("Unsqueeze", {places, s.list({1})})})});
  }
  const std::string filler = s.number(spelling.filler);
  const std::string added =
      spelling.causal || std::isinf(spelling.filler)
          ? s.add("Where", {live, s.number(0), filler})
          : s.add("Mul", {s.add("Sub", {s.number(1), s.cast(rows, ElementType::Float)}), filler});
  const auto linear = [&](const std::string& x) {
    return s.add("Add", {s.add("MatMul", {x, s.weights({kWidth, kWidth})}), s.weights({kWidth})});
  };
  const auto norm = [&](const std::string& x) {
    if (spelling.readout != Readout::Mean)
      return s.add("LayerNormalization", {x, s.weights({kWidth})});
    const auto mean = [&](const std::string& y) { return s.add("ReduceMean", {y, s.list({-1})}); };
    const std::string centred = s.add("Sub", {x, mean(x)});
    const std::string spread =
        s.add("Add", {mean(s.add("Pow", {centred, s.number(2)})), s.number(1e-5F)});
    return s.add("Div", {centred, s.add("Sqrt", {spread})});
  };
  const auto heads = [&](const std::string& x, const Shape& order) {
    return s.add("Transpose", {s.add("Reshape", {linear(x), s.list({0, 0, 2, kWidth / 2})})},
                 {{"perm", order}});
  };
  std::string x = norm(s.add("Gather", {s.weights({30, kWidth}), "ids"}));
  for (int layer = 0; layer < 2; ++layer) {
    std::string scores = s.add("MatMul", {heads(x, {0, 2, 1, 3}), heads(x, {0, 2, 3, 1})});
    scores = s.add("Div", {scores, s.number(3)});
    scores =
        spelling.selects ? s.add("Where", {live, scores, filler}) : s.add("Add", {scores, added});
    const std::string mixed = s.add("MatMul", {s.add("Softmax", {scores}), heads(x, {0, 2, 1, 3})});
    const std::string joined =
        s.add("Reshape",
              {s.add("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}), s.list({0, 0, kWidth})});
    x = norm(s.add("Add", {x, linear(joined)}));
    x = norm(s.add("Add", {x, linear(s.add("Relu", {linear(x)}))}));
  }
  if (spelling.readout == Readout::FirstToken) {
    x = s.add("Gather", {x, s.integer(0)}, {{"axis", int64_t{1}}});
  } else if (spelling.readout == Readout::Mean) {
    const std::string shares =
        s.cast(s.add("Unsqueeze", {"mask", s.list({2})}), ElementType::Float);
    x = s.add("ReduceSum", {s.add("Mul", {x, shares}), s.list({1})});
  }
  s.output(x);
  return s.model;
}

onnx_io::InputShapes batch_of(int64_t sequences, int64_t length) {
  return {{"ids", {sequences, length}}, {"mask", {sequences, length}}};
}

/// The largest over random sizes and masks.
double error_on_random_masks(const Runner& result, const onnx_io::Model& original) {
  const Runner reference = ort_runner(runtime(), original);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  double worst = 0;
  for (int turn = 0; turn < 60; ++turn) {
    const Shape shape{1 + turn % 3, 1 + static_cast<int64_t>(random() % 70)};
    Feed feed = feed_at(original, batch_of(shape[0], shape[1]));
    feed["mask"] = random_mask(ElementType::Int64, shape, random);
    const Distance error = distance(result.run(feed), reference.run(feed));
    worst = std::max(worst, error.severity());
  }
  return worst;
}

struct SkipCase {
  const char* name;
  Spelling spelling;
  std::vector<Skip> skips;
  double least_saved;
};

class SkippedWork : public testing::TestWithParam<SkipCase> {};

TEST_P(SkippedWork, ChangesNothingAtRandomMasksAndLengths) {
  const auto& [name, spelling, skips, least_saved] = GetParam();
  const onnx_io::Model model = encoder(spelling);
  const onnx_io::Import import = dynamic_import(model, batch_of(2, 64));
  const Sparing sparing = SkipAnalysis(import).with(skips).value_or(Sparing{model});
  EXPECT_GT(sparing.last.work_skipped, least_saved);
  const Runner result = ort_runner(runtime(), sparing.model);
  EXPECT_LT(error_on_random_masks(result, model), 2e-5);
  expect_alike(result, model,
               std::vector{batch_of(0, 5), batch_of(2, 0), {{"ids", {2, 5}}, {"mask", {1, 5}}}});
}

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

INSTANTIATE_TEST_SUITE_P(
    Each, SkippedWork,
    testing::Values(
        SkipCase{"FirstToken", {}, {{kUnreadRows}}, 0.4},
        SkipCase{"FirstTokenPacked", {}, {{kUnreadRows}, {kPaddedTokens}}, 0.25},
        SkipCase{"MeanPacked", {Readout::Mean, kMinusInfinity}, {{kPaddedTokens}}, 0.35},
        SkipCase{"OnlyKeysPacked",
                 {.readout = Readout::AllTokens, .selects = true},
                 {{kPaddedTokens}},
                 0.1},
        SkipCase{"PackedAndCut", {Readout::Mean}, {{kPaddedTokens}, {kMaskedBlocks, 1}}, 0.5},
        SkipCase{
            "Causal", {.readout = Readout::AllTokens, .causal = true}, {{kMaskedBlocks, 4}}, 0.5},
        SkipCase{"CausalSelected",
                 {Readout::AllTokens, kMinusInfinity, true, true},
                 {{kMaskedBlocks, 4}},
                 0.5}),
    [](const auto& test) { return test.param.name; });

TEST(SkipAnalysis, NeedsAMaskDeeperThanAnyScore) {
  const onnx_io::Import import = dynamic_import(encoder({.filler = -100}), batch_of(2, 64));
  EXPECT_FALSE(SkipAnalysis(import).with(std::vector<Skip>{{kPaddedTokens}}));
  EXPECT_FALSE(SkipAnalysis(import).with(std::vector<Skip>{{kMaskedBlocks, 1}}));
}

TEST(SkipAnalysis, LeavesAShapeThatItsGuardDoesNotTest) {
  Sketch s{encoder({})};
  s.input("other", {"m", 16});
  s.output(s.add("Shape", {s.add("Mul", {s.model.graph.outputs[0].name, "other"})}),
           ElementType::Int64);
  const auto sizes = [](int64_t sequences, int64_t others) {
    onnx_io::InputShapes shapes = batch_of(sequences, 9);
    shapes["other"] = {others, 16};
    return shapes;
  };
  const onnx_io::Import import = dynamic_import(s.model, sizes(2, 1));
  const Sparing sparing =
      SkipAnalysis(import).with(std::vector<Skip>{{kUnreadRows}}).value_or(Sparing{s.model});
  EXPECT_GT(sparing.last.work_skipped, 0);
  expect_alike(ort_runner(runtime(), sparing.model), s.model,
               std::vector{sizes(1, 5), sizes(3, 3)});
}

TEST(SkipAnalysis, CropsTheConvolutionsBeforeASlice) {
  Sketch s;
  s.input("x", {1, 2, 20, 20});
  const onnx_io::Attribute pads{"pads", Shape{1, 1, 1, 1}};
  const std::string first = s.add("Relu", {s.add("Conv", {"x", s.weights({4, 2, 3, 3})}, {pads})});
  const std::string second =
      s.add("Conv", {first, s.weights({4, 4, 3, 3})}, {pads, {"strides", Shape{2, 1}}});
  s.output(s.add("Slice", {second, s.list({0, 15}), s.list({3, 20}), s.list({2, 3})}));
  const onnx_io::Import import = onnx_io::import_model(s.model);
  const Sparing sparing =
      SkipAnalysis(import).with(std::vector<Skip>{{kUnreadRows}}).value_or(Sparing{s.model});
  EXPECT_GT(sparing.last.work_skipped, 0.85);
  expect_alike(ort_runner(runtime(), sparing.model), s.model,
               std::vector<onnx_io::InputShapes>{{{"x", {1, 2, 20, 20}}}});
}

TEST(FusedAttention, IsOneKernelForAllLengthsAndMasks) {
  const onnx_io::Model model = encoder({.readout = Readout::AllTokens, .causal = true});
  const onnx_io::Import import = dynamic_import(model, batch_of(2, 64));
  const std::vector launches = launches_of(lower_graph(native::graph_of(import), cpu_backend()));
  const auto is_attention = [](const native::Launch& launch) {
    return launch.label.contains("Softmax") &&
           launch.label.find("matmul") != launch.label.rfind("matmul");
  };
  EXPECT_EQ(std::ranges::count_if(launches, is_attention), 2);
  const auto compiled =
      std::get<ModelWithLibrary>(native::draft_library(cpu_backend(), import, {}).artifact);
  EXPECT_LT(error_on_random_masks(library_runner(runtime(), compiled, true), model), 2e-5);
}

}  // namespace
}  // namespace tensormend::test
