#include "onnx_io/export.h"

#include "mltp/build.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

RC_GTEST_PROP(Export, AnyProgramRunsOnOnnxRuntimeAsItEvaluates, ()) {
  const Tensor program = logged(random_program());
  const int64_t opset = *rc::gen::element(7, 10, 11, 13, 21);
  RC_ASSERT(error_against(model_of(program, opset), program) < 1e-4);
}

RC_GTEST_PROP(Export, AnyViewIsExact, ()) {
  Tensor program = random_images();
  for (int64_t count = pick(1, 4); count > 0; --count) program = random_view(program);
  RC_ASSERT(error_against(model_of(logged(program), *rc::gen::element(9, 17)), program) == 0);
}

TEST(Export, AViewTakesItsCheapestForm) {
  const auto form = [](const std::string& view) {
    return operators_of(model_of("x = input[1, 64, 8, 8] y = view" + view));
  };
  EXPECT_EQ(form("[64, 64](x, at=[0, i0, i1 / 8, i1 % 8])"), "Reshape");
  EXPECT_EQ(form("[1, 64, 3, 10](x, at=[0, i1, 6 - i2 * 2, i3 - 1])"), "Slice Pad");
  EXPECT_EQ(form("[1, 8, 8, 64](x, at=[0, i3, i1, i2])"), "Transpose");
  EXPECT_EQ(form("[9, 64, 64](x, at=[0, i2, i1 / 8 + i0 / 3 - 1, i1 % 8 + i0 % 3 - 1])"),
            "Transpose Reshape Concat Gather Reshape");
}

TEST(Export, AFrameIsSlicesAndConcats) {
  EXPECT_EQ(operators_of(model_of(
                "x = input[6, 6] r = input[1, 6] c = input[4, 1]"
                "y = patch(x, r, r, c, c, boxes=[[0, 0:6], [5, 0:6], [1:5, 0], [1:5, 5]])")),
            "Slice Concat Concat");
}

TEST(Splice, ReplacesAValueAndDropsWhatOnlyItNeeded) {
  const onnx_io::Model model = model_of(
      "x = input[4] a = pointwise(x, function=Tanh) w = weight[4]"
      "b = mul(a, w) c = add(b, b) y = pointwise(c, function=Relu)");
  const auto& nodes = model.graph.nodes;
  const NamedTensor replacement{nodes[2].outputs[0],
                                make(Mul{}, {input(nodes[0].outputs[0], {4}), scalar(3)})};
  const onnx_io::Model result = onnx_io::splice(model, {&replacement, 1}, onnx_io::stand_in_values);
  EXPECT_EQ(operators_of(result), "Tanh Mul Relu");
  ASSERT_EQ(result.graph.initializers.size(), 1);
  EXPECT_EQ(result.graph.initializers[0].array.at(0), 3);
}

TEST(DerivedWeights, SlabsGiveTheSameAsOnePiece) {
  const onnx_io::Import import =
      onnx_io::import_model(model_of("x = input[1, 700] w = weight[700, 600] y = matmul(x, w)"));
  const onnx_io::StoredTensor& stored = import.model.graph.initializers.at(0);
  const Array turned =
      onnx_io::DerivedWeights(import)(transpose(weight(stored.name, {700, 600}), {1, 0}));
  for_each_position(turned.shape, [&](const Position& p) {
    ASSERT_EQ(turned.at(p[0] * 700 + p[1]), stored.array.at(p[1] * 600 + p[0]));
  });
}

TEST(Array, SmallFloatsRoundToNearestEven) {
  const std::vector<double> given{1 + 0x1p-11, 1 + 0x3p-11, -65504, 65520, 0x1p-24, 0x1p-26};
  const std::vector<double> stored{
      1, 1 + 0x1p-9, -65504, std::numeric_limits<double>::infinity(), 0x1p-24, 0};
  const Array halves =
      Array::generate(ElementType::Float16, {6}, [&](int64_t i) { return given[i]; });
  for (int64_t i = 0; i < halves.size(); ++i) EXPECT_EQ(halves.at(i), stored[i]);
  EXPECT_EQ(Array::generate(ElementType::BFloat16, {}, [](int64_t) { return 3.14159; }).at(0),
            3.140625);
}

}  // namespace
}  // namespace tensormend::test
