#include <gmock/gmock.h>

#include <ranges>

#include "compiler/frontend/from_model.h"
#include "mltp/build.h"
#include "mutant_generator/generator.h"
#include "onnx_io/finite_guard.h"
#include "onnx_io/symbolic_import.h"
#include "optimizer/reference/survey.h"
#include "optimizer/selection/generalizer.h"
#include "optimizer/targets/break_even.h"
#include "optimizer/targets/native/library_parts.h"
#include "optimizer/targets/native/plan_builder.h"
#include "runtime/ort/feed.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using onnx_io::InputShapes;

void expect_kernels_alike(const onnx_io::Import& import, std::span<const NamedTensor> values,
                          std::span<const InputShapes> sizes) {
  ASSERT_TRUE(native::is_wholly_native(import))
      << fmt::to_string(native::nodes_with_kernels(import));
  const auto compiled =
      std::get<ModelWithLibrary>(native::draft_library(cpu_backend(), import, values).artifact);
  EXPECT_EQ(operators_of(compiled.model), "Takes0 If Part0 Checkpoint0");
  EXPECT_EQ(with_parts_inlined(compiled.model).graph.nodes.size(), import.model.graph.nodes.size());
  expect_alike(library_runner(runtime(), compiled, true), import.model, sizes);
  expect_alike(ort_runner(runtime(), compiled.model), import.model, sizes.first(2));
  onnx_io::DerivedWeights weights(import);
  const Artifact plan = native::draft_plan(cpu_backend(), import, values, weights).artifact;
  expect_alike(plan_runner(std::get<native::Plan>(plan), {}), import.model, sizes);
}

std::vector<InputShapes> images_of(int64_t channels) {
  std::vector<InputShapes> all;
  for (const auto [batch, height, width] : std::vector<std::array<int64_t, 3>>{{1, 24, 20},
                                                                               {3, 17, 33},
                                                                               {0, 8, 8},
                                                                               {1, 0, 8},
                                                                               {1, 1, 1},
                                                                               {2, 2, 9},
                                                                               {1, 3, 3},
                                                                               {1, 5, 4},
                                                                               {1, 70, 6}})
    all.push_back({{"x", {batch, channels, height, width}}});
  return all;
}

TEST(DynamicModels, MutantsFollowTheSizeInKernelsAndInOnnx) {
  Sketch s;
  s.input("x", {"n", 4, "h", "w"});
  const onnx_io::Attribute pads{"pads", Shape{1, 1, 1, 1}};
  const std::string first =
      s.add("Relu", {s.add("Conv", {"x", s.weights({8, 4, 3, 3}), s.weights({8})}, {pads})});
  const std::string wide =
      s.add("Conv", {first, s.weights({16, 8, 3, 3}), s.weights({16})}, {pads});
  const std::string large = s.add("DepthToSpace", {wide}, {{"blocksize", int64_t{2}}});
  s.output(s.add("Conv", {large, s.weights({2, 4, 3, 3})}, {pads}));
  const onnx_io::Import import = dynamic_import(s.model, images_of(4).front());
  const onnx_io::Import fixed = at_typical_sizes(import);

  Selection selection;
  for (const PieceGroup& group : find_pieces(fixed)) {
    const Piece& piece = group.pieces.front();
    if (piece.nodes != std::vector<size_t>{0} && piece.nodes.size() != 3) continue;
    const bool collapses = piece.nodes.size() == 3;
    selection.mutants.push_back(
        {piece.nodes,
         piece.output,
         nullptr,
         {.name = collapses ? "collapse" : "toom-cook",
          .parameters =
              collapses ? "5x5 kernel, then F(2,5) on axis 2, F(2,5) on axis 3, as matmul, in slabs"
                        : "F(4,3) on axis 2, F(4,3) on axis 3, as matmul axis by axis",
          .wrong = collapses ? std::vector(1, whole(piece.program->shape)) : std::vector<Box>()}});
  }
  Database database;
  const Selection general =
      Generalizer(import, Prover(database, 0, Deadline(60)))(selection, fixed);
  ASSERT_EQ(general.mutants.size(), 2);
  EXPECT_EQ(general.mutants[0].rewrite.range, "[1.., 4, 1.., 1..]");
  EXPECT_EQ(general.mutants[1].rewrite.range, "[1.., 8, 2.., 2..]");
  EXPECT_EQ(general.mutants[1].rewrite.parameters,
            "5x5 kernel, then F(2,5) on axis 2, F(2,5) on axis 3, as matmul");

  expect_kernels_alike(import, general.values, images_of(4));
  onnx_io::DerivedWeights weights(import);
  const onnx_io::Model written = splice_behind_finite_guards(
      import, general.values, std::ref(weights), onnx_io::Folding::Ahead);
  expect_alike(ort_runner(runtime(), written), s.model, images_of(4));
}

TEST(DynamicModels, AnOptimizedModelRunsItsOriginalNodesOnSmallImages) {
  Sketch s;
  s.input("x", {"n", 64, "h", "w"});
  s.output(s.add("Conv", {"x", s.weights({64, 64, 3, 3})}, {{"pads", Shape{1, 1, 1, 1}}}));
  const auto image = [](int64_t side) { return InputShapes{{"x", {1, 64, side, side}}}; };
  const onnx_io::Import import = dynamic_import(s.model, image(64));
  const Rewrite winograd{.name = "toom-cook",
                         .parameters = "F(4,3) on axis 2, F(4,3) on axis 3, as matmul"};
  Database database;
  const Selection general = Generalizer(import, Prover(database, 0, Deadline(60)))(
      {.mutants = {{{0}, "v0", nullptr, winograd}}}, at_typical_sizes(import));
  ASSERT_EQ(general.mutants.size(), 1);
  const auto large_enough = [](const onnx_io::Import& region,
                               std::span<const NamedTensor> mutants) {
    return past_break_even(kOrtOverheads, region, mutants);
  };
  onnx_io::DerivedWeights weights(import);
  const Runner written =
      ort_runner(runtime(), splice_behind_finite_guards(import, general.values, std::ref(weights),
                                                        onnx_io::Folding::Ahead, large_enough));
  expect_alike(written, s.model, std::vector{image(64), image(101), image(8), image(0)});

  // The mutant shows by its rounding.
  const auto error_at = [&](int64_t side) {
    const Feed feed = feed_at(s.model, image(side));
    return distance(written.run(feed), ort_runner(runtime(), s.model).run(feed)).severity();
  };
  EXPECT_GT(error_at(64), 0);
  EXPECT_GT(error_at(101), 0);
  EXPECT_EQ(error_at(8), 0);
}

TEST(DynamicModels, StrassenIsProvedForAllRowsAndRunsWhereThereAreEnough) {
  Sketch s;
  s.input("x", {"n", "rows", 256});
  s.output(s.add("MatMul", {"x", s.weights({256, 256})}));
  const auto rows = [](int64_t n, int64_t each) { return InputShapes{{"x", {n, each, 256}}}; };
  const onnx_io::Import import = dynamic_import(s.model, rows(8, 36));
  const onnx_io::Import fixed = at_typical_sizes(import);
  const Selection selection{
      .mutants = {{{0},
                   "v0",
                   nullptr,
                   {.name = "strassen", .parameters = "Strassen, Strassen, as matmul"}}}};
  Database database;
  const Prover prove(database, 0, Deadline(60));
  const Selection general = Generalizer(import, prove)(selection, fixed);
  ASSERT_EQ(general.mutants.size(), 1);
  EXPECT_EQ(general.mutants[0].rewrite.range, "[1.., 1.., 256]");
  expect_kernels_alike(
      import, general.values,
      std::vector{rows(8, 36), rows(3, 69), rows(2, 102), rows(1, 203), rows(1, 1), rows(2, 0)});

  onnx_io::DerivedWeights weights(import);
  expect_alike(
      ort_runner(runtime(), splice_behind_finite_guards(import, general.values, std::ref(weights),
                                                        onnx_io::Folding::Ahead)),
      s.model, std::vector{rows(8, 36), rows(3, 69), rows(1, 1), rows(2, 0)});

  const auto runs_at = [&](int64_t n, int64_t each, const Overheads& overheads = kKernelOverheads,
                           double speedup = 1) {
    const Mask enough = past_break_even(overheads, import, general.values, speedup);
    const Extents& extents = import.extents.at("x");
    return std::ranges::all_of(enough.conditions(), [&](const Index& condition) {
      return condition.bind({{extents[0], n}, {extents[1], each}}).fixed() >= 0;
    });
  };
  EXPECT_TRUE(runs_at(8, 36));
  EXPECT_TRUE(runs_at(1, 203));
  EXPECT_FALSE(runs_at(1, 18));
  EXPECT_FALSE(runs_at(500, 1)) << "each item would be rounded up to four rows";
  EXPECT_TRUE(runs_at(1, 18, kKernelOverheads, 3)) << "a large gain leaves room for small sizes";
  EXPECT_TRUE(runs_at(8, 36, kOrtOverheads));
  EXPECT_FALSE(runs_at(1, 1, kOrtOverheads));
}

TEST(DynamicModels, ImageOperatorsHaveKernels) {
  Sketch s;
  s.input("x", {"n", 16, "h", "w"});
  const std::string padded =
      s.add("Pad", {"x", s.list({0, 0, 1, 2, 0, 0, 1, 0})}, {{"mode", std::string("reflect")}});
  const std::string half =
      s.add("Conv", {padded, s.weights({16, 16, 3, 3})},
            {{"strides", Shape{2, 2}}, {"auto_pad", std::string("SAME_UPPER")}});
  const std::string normal =
      s.add("InstanceNormalization", {half, s.weights({16}), s.weights({16})}, {{"epsilon", 0.1F}});
  const std::string pooled =
      s.add("MaxPool", {normal}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
  const std::string back =
      s.add("Resize", {pooled, "", "", s.add("Shape", {"x"})}, {{"mode", std::string("linear")}});
  const std::string gated =
      s.add("Mul", {s.add("Add", {back, "x"}), s.add("GlobalAveragePool", {half})});
  s.output(s.add("Resize",
                 {s.add("Slice", {gated, s.list({1}), s.list({-1}), s.list({3})}), "",
                  s.constant(Array::of({4}, {1, 1, 2, 2}))},
                 {{"mode", std::string("cubic")}}));
  s.output(s.add("Flatten", {s.add("AveragePool", {half},
                                   {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}})}));
  expect_kernels_alike(dynamic_import(s.model, images_of(16).front()), {}, images_of(16));
}

TEST(DynamicModels, SequenceOperatorsHaveKernels) {
  Sketch s;
  s.input("ids", {"n", "t"}, ElementType::Int64);
  s.input("mask", {"n", "t"}, ElementType::Int64);
  const auto to = [](ElementType type) {
    return onnx_io::Attribute{"to", static_cast<int64_t>(type)};
  };
  const onnx_io::Attribute first_axis{"axis", int64_t{0}};
  const std::string shape = s.add("Shape", {"ids"});
  const std::string places =
      s.add("Range", {s.integer(0), s.add("Gather", {shape, s.integer(1)}), s.integer(1)});
  const std::string angles = s.add(
      "Mul", {s.add("Unsqueeze", {s.add("Cast", {places}, {to(ElementType::Float)}), s.list({1})}),
              s.weights({12})});
  const std::string x =
      s.add("Add", {s.add("Gather", {s.weights({30, 12}), "ids"}),
                    s.add("Add", {s.add("Sin", {angles}), s.add("Cos", {angles})})});
  const std::string heads =
      s.add("Reshape", {s.add("LayerNormalization", {x, s.weights({12})}),
                        s.add("Concat", {shape, s.list({3, -1})}, {first_axis})});
  const std::string scores =
      s.add("Einsum", {heads, heads}, {{"equation", std::string("nqhd,nkhd->nhqk")}});
  const std::string kept =
      s.add("Unsqueeze", {s.add("Greater", {"mask", s.integer(0)}), s.list({1, 2})});
  const std::string causal =
      s.add("LessOrEqual", {places, s.add("Unsqueeze", {places, s.list({1})})});
  const std::string shares = s.add(
      "Softmax",
      {s.add("Where", {s.add("And", {kept, causal}), scores, s.constant(Array::of({}, {-30}))})});
  const std::string mixed =
      s.add("MatMul", {s.add("Trilu", {shares}, {{"upper", int64_t{0}}}),
                       s.add("Transpose", {heads}, {{"perm", Shape{0, 2, 1, 3}}})});
  s.output(s.add("LogSoftmax", {s.add("Softplus", {s.add("CumSum", {mixed, s.integer(2)})})}));
  s.output(s.add("Tile",
                 {s.add("Sub", {s.add("CumSum", {"mask", s.integer(1)}), places}), s.list({2, 1})}),
           ElementType::Int64);
  s.output(s.add("Not", {kept}), ElementType::Bool);
  s.output(s.add("Neg", {s.add("Abs", {s.add("Sub", {"mask", places})})}), ElementType::Int64);
  // The last three have a mask that is broadcast, one that does not fit, and no token.
  const std::vector<InputShapes> sizes = each(
      std::vector<Shape>{{2, 9, 2, 9},
                         {3, 70, 3, 70},
                         {1, 1, 1, 1},
                         {5, 7, 5, 7},
                         {3, 5, 1, 5},
                         {2, 5, 2, 6},
                         {2, 0, 2, 0}},
      [](const Shape& n) { return InputShapes{{"ids", {n[0], n[1]}}, {"mask", {n[2], n[3]}}}; });
  expect_kernels_alike(dynamic_import(s.model, sizes.front()), {}, sizes);
}

TEST(DynamicModels, OnlyADecoderHasAStepOfOneToken) {
  Sketch s;
  s.input("ids", {"batch", "length"}, ElementType::Int64);
  s.input("mask", {"batch", "total"}, ElementType::Int64);
  Feed feed{{"ids", Array::adopt(ElementType::Int64, {2, 5}, Shape(10))},
            {"mask", Array::adopt(ElementType::Int64, {2, 8}, Shape(16))}};
  EXPECT_FALSE(decoding_step(s.model, feed));
  s.input("keys", {"batch", "past", 4});
  feed["keys"] = evaluated(input("keys", {2, 3, 4}));
  const Feed step = decoding_step(s.model, feed).value_or(feed);
  EXPECT_EQ(step.at("ids").shape, (Shape{2, 1}));
  EXPECT_EQ(step.at("mask").shape, (Shape{2, 4}));
  EXPECT_EQ(step.at("keys").shape, (Shape{2, 3, 4}));
}

TEST(DynamicModels, AnExtentThatDependsOnDataStartsAPart) {
  Sketch s;
  s.input("x", {"n"});
  const std::string found = s.add(
      "Compress", {"x", s.add("Greater", {s.add("Sin", {"x"}), s.constant(Array::of({}, {0}))})});
  s.output(s.add("Softmax", {s.add("Mul", {s.add("Unsqueeze", {found, s.list({1})}), found})}));
  const onnx_io::Import import = dynamic_import(s.model, {{"x", {300}}});
  const auto compiled =
      std::get<ModelWithLibrary>(native::draft_library(cpu_backend(), import, {}).artifact);
  EXPECT_EQ(operators_of(compiled.model), "Takes0 If Part0 Compress Takes1 If Part1 Checkpoint1");
  expect_alike(library_runner(runtime(), compiled, false), s.model,
               std::vector<InputShapes>{{{"x", {500}}}, {{"x", {3}}}, {{"x", {0}}}});
}

}  // namespace
}  // namespace tensormend::test
