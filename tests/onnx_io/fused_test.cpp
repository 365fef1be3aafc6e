#include <gtest/gtest.h>

#include <set>

#include "onnx_io/fused/expand.h"
#include "onnx_io/fused/expansion.h"
#include "onnx_io/known_operators.h"
#include "runtime/measure/distance.h"
#include "tests/support/masks.h"
#include "tests/support/node_tests.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using onnx_io::kOrtDomain;

/// Returns how many nodes it replaced.
int expand(onnx_io::Model& model, const Feed& feed,
           std::optional<int> release = runtime().get_minor_version()) {
  onnx_io::Types seen{{model.graph.outputs[0].name, {ElementType::Float}}};
  for (const auto& [name, array] : feed)
    seen[name] = onnx_io::TensorType::of(array.type, array.shape);
  return expand_fused_nodes(model, seen, release);
}

/// Floats, or else a mask or indices of that type. No shape stands for an omitted input.
struct Operand {
  Shape shape;
  ElementType type = ElementType::Float;
  bool indexes = false;
};

struct FusedCase {
  std::string_view domain;
  std::string op_type;
  std::vector<Operand> operands;
  std::vector<onnx_io::Attribute> attributes;
  std::vector<std::string> outputs{"y"};
  int64_t opset = 14;
};

std::vector<FusedCase> fused_cases() {
  const Operand none;
  const Operand x{{3, 5, 8}};
  const Operand row{{8}};
  const Operand mask{{3, 5}, ElementType::Int32};
  const Operand ids{{3, 5}, ElementType::Int32, true};
  const Operand table{{6, 8}};
  const Operand past{{3, 2, 4, 4}};
  const auto is = [](const char* name, int64_t value) { return onnx_io::Attribute{name, value}; };
  const onnx_io::Attribute heads = is("num_heads", 2);
  const std::vector<std::string> cached{"y", "keys", "values"};
  return {
      {"",
       "Attention",
       {{{3, 5, 16}}, x, x, {{3, 1, 5, 9}, ElementType::Bool}, past, past},
       {is("q_num_heads", 4), is("kv_num_heads", 2), is("is_causal", 1)},
       cached,
       23},
      {"",
       "Attention",
       {{{3, 2, 1, 4}}, past, past},
       {is("is_causal", 1), {"scale", 0.3F}},
       {"y"},
       23},
      {"",
       "RotaryEmbedding",
       {x, {{6, 1}}, {{6, 1}}, {{3, 5}, ElementType::Int64, true}},
       {heads, is("interleaved", 1), is("rotary_embedding_dim", 2)},
       {"y"},
       23},
      {"", "LayerNormalization", {x, row, row}},
      {"", "SimplifiedLayerNormalization", {x, row}},
      {"", "Swish", {x}, {{"alpha", 0.5F}}, {"y"}, 24},
      {kOrtDomain,
       "Attention",
       {x, {{8, 24}}, {{24}}, mask},
       {heads, {"mask_filter_value", -3e38F}}},
      {kOrtDomain,
       "Attention",
       {x, {{8, 20}}, {{20}}, {{3}, ElementType::Int32, true}, none, {{1, 2, 5, 5}}},
       {heads, {"qkv_hidden_sizes", Shape{6, 6, 8}}, {"mask_filter_value", -3e38F}}},
      {kOrtDomain, "Attention", {x, {{8, 24}}, {{24}}}, {heads, is("unidirectional", 1)}},
      {kOrtDomain,
       "MultiHeadAttention",
       {x, x, x, {{24}}, {{3, 5, 5}, ElementType::Int32}},
       {heads, {"mask_filter_value", -3e38F}}},
      {kOrtDomain,
       "MultiHeadAttention",
       {x, x, x, none, none, none, past, past},
       {heads, is("unidirectional", 1)},
       cached},
      {kOrtDomain,
       "EmbedLayerNormalization",
       {ids, ids, table, table, table, row, row, mask},
       {},
       {"y", "lengths", "sum"},
       11},
      {kOrtDomain, "SkipLayerNormalization", {x, x, row, row, row}, {}, {"y", "", "", "sum"}, 17},
      {kOrtDomain, "SkipSimplifiedLayerNormalization", {x, x, row, row}, {}, {"y"}, 18},
      {kOrtDomain, "MultiHeadAttention", {{{3, 2, 8}}, x, x}, {heads, is("unidirectional", 1)}},
      {kOrtDomain,
       "Attention",
       {x, {{8, 24}}, {{24}}, {{6}, ElementType::Int32, true}},
       {heads, {"mask_filter_value", -3e38F}}},
      {kOrtDomain,
       "MultiHeadAttention",
       {x, x, x, none, {{11}, ElementType::Int32, true}},
       {heads, {"mask_filter_value", -3e38F}}},
      {kOrtDomain,
       "Attention",
       {x, {{8, 24}}, {{24}}, {{3, 1}, ElementType::Int32, true}},
       {heads, {"mask_filter_value", -3e38F}}},
      {kOrtDomain, "BiasGelu", {x, row}},
      {kOrtDomain, "FastGelu", {x, row}},
      {kOrtDomain, "Gelu", {x}},
      {kOrtDomain, "QuickGelu", {x}},
      {kOrtDomain, "FusedMatMul", {x, table}, {is("transB", 1), {"alpha", 0.5F}}},
  };
}

Feed random_operands(const FusedCase& one, std::mt19937& random) {
  Feed feed;
  for (const auto& [i, operand] : std::views::enumerate(one.operands)) {
    const auto& [shape, type, indexes] = operand;
    if (shape.empty()) continue;
    const auto any = [&](int64_t) {
      return indexes ? static_cast<double>(random() % 6) : std::normal_distribution()(random);
    };
    feed[fmt::format("x{}", i)] = type == ElementType::Float || indexes
                                      ? Array::generate(type, shape, any)
                                      : random_mask(type, shape, random);
  }
  return feed;
}

TEST(FusedOperators, EachGivesWhatOnnxRuntimeDoes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::set<std::pair<std::string_view, std::string>> covered;
  for (const FusedCase& one : fused_cases()) {
    onnx_io::Model model{.ir_version = 10,
                         .opsets = {{.version = one.opset}, {std::string(kOrtDomain), 1}}};
    onnx_io::Node node{one.op_type, {}, one.outputs, one.attributes, "", std::string(one.domain)};
    for (const auto& [i, operand] : std::views::enumerate(one.operands)) {
      node.inputs.push_back(operand.shape.empty() ? "" : fmt::format("x{}", i));
      if (!operand.shape.empty())
        model.graph.inputs.push_back(
            {node.inputs.back(), onnx_io::TensorType::of(operand.type, operand.shape)});
    }
    for (const std::string& name : one.outputs) {
      if (!name.empty())
        model.graph.outputs.push_back(
            {name, {name == "lengths" ? ElementType::Int32 : ElementType::Float}});
    }
    model.graph.nodes = {node};
    mark_opaque_nodes(model);
    const Runner fused = ort_runner(runtime(), model);
    ASSERT_EQ(expand(model, random_operands(one, random)), 1) << one.op_type;
    const Runner plain = ort_runner(runtime(), model);
    double worst = 0;
    for (int turn = 0; turn < 20; ++turn) {
      const Feed feed = random_operands(one, random);
      worst = std::max(worst, distance(plain.run(feed), fused.run(feed)).severity());
    }
    EXPECT_LT(worst, 2e-5) << one.op_type << " of " << one.operands.size();
    covered.emplace(one.domain, one.op_type);
  }
  for (const auto table :
       {onnx_io::fused_attention_operators(), onnx_io::fused_feature_operators()}) {
    for (const onnx_io::FusedOperator& row : table)
      EXPECT_TRUE(covered.contains({row.domain, std::string(row.op_type)})) << row.op_type;
  }
}

/// Returns the standard Attention of one head of width 1, for which all scores are equal.
Sketch make_attention(const std::vector<std::variant<int, const char*>>& query_axes,
                      bool has_mask) {
  Sketch s;
  s.model.ir_version = 10;
  s.model.opsets.front().version = 23;
  s.input("q", query_axes);
  s.input("v", {1, 1, 2, 1});
  std::vector<std::string> inputs{"q", "v", "v"};
  if (has_mask) s.input(inputs.emplace_back("mask"), {1, 2}, ElementType::Bool);
  s.output(s.add("Attention", inputs, {{"is_causal", int64_t{has_mask ? 0 : 1}}}));
  return s;
}

TEST(FusedOperators, AttentionFollowsOneReleaseOrStays) {
  const Feed feed{
      {"q", Array::of({1, 1, 1, 1}, {0})},
      {"v", Array::of({1, 1, 2, 1}, {2, 4})},
      {"mask", Array::generate(ElementType::Bool, {1, 2}, [](int64_t) { return 0.0; })}};
  for (const auto& [has_mask, release, expected] :
       {std::tuple(true, 24, 3), {true, 28, 0}, {false, 24, 3}, {false, 28, 2}}) {
    onnx_io::Model model = make_attention({1, 1, 1, 1}, has_mask).model;
    EXPECT_EQ(expand(model, feed, std::nullopt), 0);
    ASSERT_EQ(expand(model, feed, release), 1);
    EXPECT_EQ(ort_runner(runtime(), model).run(feed).front().at(0), expected);
  }
  onnx_io::Model symbolic = make_attention({1, "heads", 1, 1}, false).model;
  EXPECT_EQ(expand(symbolic, feed), 0);
}

TEST(FusedOperators, AnEmbeddingRejectsANegativeId) {
  Sketch s;
  s.model.opsets.push_back({std::string(kOrtDomain), 1});
  s.input("ids", {1, 1}, ElementType::Int32);
  s.output(s.add("EmbedLayerNormalization", {"ids", "", s.weights({4, 8}), s.weights({4, 8}), "",
                                             s.weights({8}), s.weights({8})}));
  s.model.graph.nodes.back().domain = kOrtDomain;
  const auto make_feed = [](int32_t id) {
    return Feed{{"ids", Array::adopt(ElementType::Int32, {1, 1}, std::vector{id})}};
  };
  ASSERT_EQ(expand(s.model, make_feed(0)), 1);
  const Runner runner = ort_runner(runtime(), s.model);
  EXPECT_NO_THROW(runner.run(make_feed(3)));
  EXPECT_THROW(runner.run(make_feed(-1)), OrtError);
}

TEST(FusedOperators, PassTheirOnnxNodeTests) {
  int checked = 0;
  for (NodeTest& test : node_tests()) {
    if (test.model.graph.nodes.size() != 1 || values_of_fused_nodes(test.model).empty() ||
        test.outputs[0].type != ElementType::Float || test.model.opset() != 23 ||
        expand(test.model, test.inputs) == 0)
      continue;
    test.model.ir_version = 10;
    EXPECT_LT(distance(ort_runner(runtime(), test.model).run(test.inputs), test.outputs).severity(),
              1e-5)
        << test.name;
    ++checked;
  }
  if (checked == 0) GTEST_SKIP() << "the ONNX package's test models are not installed";
}

}  // namespace
}  // namespace tensormend::test
