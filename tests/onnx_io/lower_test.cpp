#include "onnx_io/lower.h"

#include <gtest/gtest.h>

#include <set>

#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using namespace std::string_literals;
using onnx_io::Attribute;

/// One node, whose first input is the model's and whose others are constants.
struct Case {
  std::string op_type;
  Shape input;
  std::vector<Array> constants;
  std::vector<Attribute> attributes;
  int64_t opset = 19;

  [[nodiscard]] onnx_io::Model model() const {
    onnx_io::Model model{.ir_version = 9, .opsets = {{.version = opset}}};
    onnx_io::Node node{
        .op_type = op_type, .inputs = {"x"}, .outputs = {"y"}, .attributes = attributes};
    for (const Array& array : constants) {
      node.inputs.push_back(array.numeric() ? fmt::format("c{}", node.inputs.size()) : "");
      if (array.numeric()) model.add_initializer({.name = node.inputs.back(), .array = array});
    }
    model.graph.nodes = {node};
    model.graph.inputs = {
        {.name = "x", .type = onnx_io::TensorType::of(ElementType::Float, input)}};
    model.graph.outputs = {{.name = "y", .type = {.element = ElementType::Float}}};
    return model;
  }
};

Array floats(const Shape& shape) {
  return Array::generate(ElementType::Float, shape, [](int64_t i) {
    return 0.25 + static_cast<double>(scramble(i) % 64) / 32;
  });
}
Array ints(Shape values) { return Array::list(std::move(values)); }
Attribute number(const char* name, int64_t value) { return {name, value}; }

std::vector<Case> lowered_cases() {
  const Shape image{2, 4, 6, 8};
  const Array doubling = Array::of({4}, {1, 1, 2, 3});
  return {
      {"Add", image, {floats({4, 1, 8})}},
      {"AveragePool", image, {}, {{"kernel_shape", Shape{2, 3}}, {"strides", Shape{2, 1}}}},
      {"AveragePool",
       image,
       {},
       {{"kernel_shape", Shape{3, 3}},
        {"pads", Shape{1, 1, 1, 1}},
        number("count_include_pad", 1)}},
      {"BatchNormalization",
       image,
       {floats({4}), floats({4}), floats({4}), floats({4})},
       {{"epsilon", 0.1F}}},
      {"DFT", {2, 8, 3, 1}, {}, {number("onesided", 1)}},
      {"DFT",
       {2, 3, 8, 2},
       {Array::adopt(ElementType::Int64, {}, Shape{16})},
       {number("axis", 2), number("inverse", 1)}},
      {"DFT", {2, 3, 8, 2}, {Array::adopt(ElementType::Int64, {}, Shape{4})}, {}, 20},
      {"STFT", {2, 40, 1}, {Array::adopt(ElementType::Int64, {}, Shape{3}), floats({8})}},
      {"Concat", image, {floats({2, 4, 6, 1})}, {number("axis", -1)}},
      {"Conv",
       image,
       {floats({6, 2, 3, 2}), floats({6})},
       {number("group", 2), {"pads", Shape{0, 1, 2, 0}}, {"dilations", Shape{2, 1}}}},
      {"Conv",
       image,
       {floats({3, 4, 2, 3})},
       {{"auto_pad", "SAME_LOWER"s}, {"strides", Shape{1, 2}}}},
      {"Conv",
       image,
       {floats({3, 4, 2, 1})},
       {{"auto_pad", "SAME_UPPER"s}, {"strides", Shape{1, 2}}}},
      {"ConvTranspose",
       image,
       {floats({4, 3, 3, 2}), floats({6})},
       {number("group", 2),
        {"strides", Shape{2, 3}},
        {"pads", Shape{1, 0, 1, 0}},
        {"output_padding", Shape{1, 2}}}},
      {"DepthToSpace", {1, 8, 2, 3}, {}, {number("blocksize", 2)}},
      {"DepthToSpace", {1, 8, 2, 3}, {}, {number("blocksize", 2), {"mode", "CRD"s}}},
      {"Div", image, {Array::of({}, {3})}},
      {"Elu", image},
      {"Erf", image},
      {"Expand", {3, 1}, {ints({2, 1, 4})}},
      {"Flatten", image, {}, {number("axis", 2)}},
      {"Gemm",
       {4, 3},
       {floats({5, 4}), floats({5})},
       {number("transA", 1), number("transB", 1), {"alpha", 0.3F}, {"beta", -2.0F}}},
      {"GlobalAveragePool", image},
      {"HardSwish", image},
      {"Identity", image},
      {"LeakyRelu", image, {}, {{"alpha", 0.2F}}},
      {"MatMul", image, {floats({8})}},
      {"MatMul", image, {floats({4, 8, 3})}},
      {"Mul", image, {floats({8})}},
      {"Neg", image},
      {"Pad", image, {ints({0, 0, 2, -1, 0, 1, -2, 3})}},
      {"Pad", image, {ints({2, 3}), {}, ints({-1})}, {{"mode", "reflect"s}}},
      {"Pad", image, {ints({2, 3}), {}, ints({2})}, {{"mode", "wrap"s}}},
      {"Pad", {3, 4}, {}, {{"pads", Shape{1, 0, 2, 5}}, {"mode", "edge"s}}, 9},
      {"ReduceMean", image, {ints({-1, 1})}, {number("keepdims", 0)}},
      {"ReduceSum", image},
      {"Reshape", image, {ints({0, -1, 3})}},
      {"Resize", image, {{}, doubling}},
      {"Resize",
       image,
       {{}, doubling},
       {{"coordinate_transformation_mode", "asymmetric"s}, {"nearest_mode", "floor"s}}},
      {"Sigmoid", image},
      {"Slice", image, {ints({-2, 100}), ints({-100, 1}), ints({3, 2}), ints({-3, -2})}},
      {"Slice", image, {}, {{"starts", Shape{1, 1}}, {"ends", Shape{2, -1}}}, 9},
      {"SpaceToDepth", image, {}, {number("blocksize", 2)}},
      {"Squeeze", {2, 1, 3}},
      {"Sub", image, {floats({6, 1})}},
      {"Tile", image, {ints({1, 2, 1, 3})}},
      {"Transpose", image},
      {"Unsqueeze", image, {ints({1})}},
      {"Upsample", image, {doubling}, {}, 9},
  };
}

TEST(Lower, EachLoweringComputesWhatOnnxRuntimeDoes) {
  std::set<std::string, std::less<>> covered;
  for (const Case& test : lowered_cases()) {
    const onnx_io::Import import = onnx_io::import_model(test.model());
    ASSERT_NE(import.lowerings[0], nullptr) << test.op_type;
    EXPECT_LT(error_against(import.model, import.lowerings[0], &import), 1e-5) << test.op_type;
    covered.insert(test.op_type);
  }
  for (const auto table : {onnx_io::layout_lowerings(), onnx_io::arithmetic_lowerings(),
                           onnx_io::fourier_lowerings()}) {
    for (const onnx_io::Lowering& lowering : table) {
      EXPECT_TRUE(covered.contains(lowering.op_type)) << lowering.op_type;
    }
  }
}

TEST(Lower, LookAlikesStayOpaque) {
  const Shape image{1, 2, 4, 4};
  const std::vector<Case> cases{
      {"AveragePool", image, {}, {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}}},
      {"AveragePool",
       image,
       {},
       {{"kernel_shape", Shape{3, 3}}, {"strides", Shape{2, 2}}, number("ceil_mode", 1)}},
      {"Div", image, {floats({4})}},
      {"Div", image, {Array::of({}, {0})}},
      {"Pad", image, {ints({0, 0, 1, 1, 0, 0, 1, 1}), Array::of({}, {1})}},
      {"Resize", image, {{}, Array::of({4}, {1, 1, 2.1F, 2})}},
      {"Resize", image, {{}, Array::of({4}, {1, 1, 2, 2})}, {{"mode", "linear"s}}},
      {"Resize", image, {{}, Array::of({4}, {1, 1, 2, 2})}, {{"nearest_mode", "floor"s}}},
      {"Relu", {0, 3}},
  };
  for (const Case& test : cases) {
    EXPECT_EQ(onnx_io::import_model(test.model()).lowerings[0], nullptr) << test.op_type;
  }
}

TEST(Lower, AnInitializerThatIsAlsoAnInputIsNoWeight) {
  onnx_io::Model model = Case{"Mul", {4}, {floats({4})}}.model();
  model.graph.inputs.push_back(
      {.name = "c1", .type = onnx_io::TensorType::of(ElementType::Float, {4})});
  EXPECT_FALSE(onnx_io::import_model(model).leaf("c1")->constant);
  model.ir_version = 3;
  EXPECT_TRUE(onnx_io::import_model(model).leaf("c1")->constant);
}

}  // namespace
}  // namespace tensormend::test
