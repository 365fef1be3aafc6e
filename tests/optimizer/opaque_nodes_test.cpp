#include <gtest/gtest.h>

#include "onnx_io/known_operators.h"
#include "onnx_io/node_digest.h"
#include "optimizer/cleanup/cleanup.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using namespace std::string_literals;

/// From x to y, both of one shape. The constants are "w", a square matrix, and "v", a vector.
onnx_io::Model model_with_nodes(std::vector<onnx_io::Node> nodes, const Shape& shape = {2, 2}) {
  onnx_io::Model model = onnx_io::blank_model(17);
  model.graph = {
      .nodes = std::move(nodes),
      .initializers = {{"w", Array::of({2, 2}, {1, 2, 3, 4})}, {"v", Array::of({2}, {5, 6})}},
      .inputs = {{"x", onnx_io::TensorType::of(ElementType::Float, shape)}},
      .outputs = {{"y", {.element = ElementType::Float}}}};
  return model;
}

/// Each way in which the node at `place` may have a meaning that is not known.
std::vector<onnx_io::Model> with_unknown_meaning(const onnx_io::Model& model, size_t place) {
  std::vector models{model, model};
  models[0].opsets[0].version = onnx_io::kLastOpset + 1;
  models[1].graph.nodes[place].attributes.push_back({"novel", int64_t{1}});
  return models;
}

std::string operators_after_cleanups(onnx_io::Model model) {
  clean_up(model, {}, {runtime(), Deadline(1e6)});
  return operators_of(model);
}

TEST(OpaqueNodes, NoCleanupTouchesOrLooksThroughOne) {
  const onnx_io::Node add{"Add", {"x", "a"}, {"y"}};
  const std::vector<onnx_io::Node> normed{{"Gemm", {"x", "w"}, {"a"}},
                                          {"BatchNormalization", {"a", "v", "v", "v", "v"}, {"y"}}};
  struct Change {
    std::vector<onnx_io::Node> nodes;
    std::string left;
    size_t place = 0;
  };
  const std::vector<Change> changes{
      {{{"Identity", {"x"}, {"a"}}, add}, "Add"},
      {{{"Dropout", {"x"}, {"a"}}, add}, "Add"},
      {{{"Cast", {"x"}, {"a"}, {{"to", int64_t{1}}}}, add}, "Add"},
      {{{"Constant", {}, {"a"}, {{"value_float", 2.0F}}}, add}, "Add"},
      {{{"Neg", {"w"}, {"a"}}, add}, "Add"},
      {{{"Exp", {"x"}, {"dead"}}, {"Relu", {"x"}, {"y"}}}, "Relu"},
      {{{"RandomNormalLike", {"x"}, {"dead"}}, {"Relu", {"x"}, {"y"}}}, "Relu"},
      {{{"Exp", {"x"}, {"a"}}, {"Exp", {"x"}, {"b"}}, {"Add", {"a", "b"}, {"y"}}}, "Exp Add"},
      {{{"Shape", {"x"}, {"s"}}, {"Reshape", {"w", "s"}, {"a"}}, add}, "Add"},
      {{{"Exp", {"x"}, {"e"}}, {"Shape", {"e"}, {"s"}}, {"Reshape", {"w", "s"}, {"a"}}, add},
       "Add"},
      {normed, "Gemm"},
      {normed, "Gemm", 1},
  };
  for (const auto& [nodes, left, place] : changes) {
    const onnx_io::Model model = model_with_nodes(nodes);
    EXPECT_EQ(operators_after_cleanups(model), left) << operators_of(model);
    for (const onnx_io::Model& unknown : with_unknown_meaning(model, place)) {
      EXPECT_EQ(operators_after_cleanups(unknown), operators_of(model));
    }
  }
}

TEST(OpaqueNodes, HaveNoLoweringShapeValueOrDigest) {
  for (const onnx_io::Node& node :
       std::vector<onnx_io::Node>{{"Relu", {"x"}, {"y"}},
                                  {"Identity", {"w"}, {"y"}},
                                  {"Constant", {}, {"y"}, {{"value_float", 2.0F}}}}) {
    const onnx_io::Model model = model_with_nodes({node});
    EXPECT_NE(import_model(model).leaf("y"), nullptr);
    for (const onnx_io::Model& unknown : with_unknown_meaning(model, 0)) {
      const onnx_io::Import import = import_model(unknown);
      EXPECT_EQ(import.lowerings[0], nullptr) << node.op_type;
      EXPECT_EQ(import.shape_of("y"), std::nullopt) << node.op_type;
      EXPECT_FALSE(operation_digest(import.model.graph.nodes[0])) << node.op_type;
    }
  }
}

TEST(OpaqueNodes, ADeclaredShapeDoesNotLetOneBeLowered) {
  const auto lowers = [](std::vector<onnx_io::Attribute> attributes, int64_t opset) {
    attributes.push_back({"blocksize", int64_t{2}});
    onnx_io::Model model =
        model_with_nodes({{"DepthToSpace", {"x"}, {"y"}, attributes}}, {1, 8, 1, 1});
    model.opsets[0].version = opset;
    model.graph.value_infos = {{"y", onnx_io::TensorType::of(ElementType::Float, {1, 2, 2, 2})}};
    return import_model(model).lowerings[0] != nullptr;
  };
  EXPECT_TRUE(lowers({{"mode", "CRD"s}}, 11));
  EXPECT_FALSE(lowers({{"mode", "CRD"s}}, 10));
  EXPECT_FALSE(lowers({{"mode", "RCD"s}}, 11));
  EXPECT_FALSE(lowers({}, onnx_io::kLastOpset + 1));
}

TEST(OpaqueNodes, TheExporterWritesNoneInAnyKnownOpset) {
  constexpr std::string_view kProgram = R"(
      x = input[1, 4, 6, 6]  w = weight[4, 4, 3, 3]  m = weight[6, 6]
      a = conv(x, w)  b = conv_transpose(a, w)  c = matmul(b, m)  d = mul(c, x)
      padded = view[1, 4, 8, 5](d, at=[i0, i1, i2 - 1, i3 + 1])
      turned = view[5, 8, 4](padded, at=[0, i2, i1, i0])
      rows = view[9, 8, 4](turned, at=[i0 * 2 % 5, i1, i2])
      joined = concat(rows, turned, axis=0)  total = sum(joined, axes=[1])
      y = add(total, joined))";
  for (int64_t opset = onnx_io::kFirstOpset; opset <= onnx_io::kLastOpset; ++opset) {
    for (const onnx_io::Node& node : model_of(kProgram, opset).graph.nodes) {
      EXPECT_TRUE(is_understood(node, opset)) << node.op_type << " in opset " << opset;
    }
  }
}

}  // namespace
}  // namespace tensormend::test
