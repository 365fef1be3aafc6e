#include <gtest/gtest.h>

#include <algorithm>

#include "onnx_io/specialize.h"
#include "onnx_io/types.h"
#include "runtime/measure/distance.h"
#include "runtime/ort/feed.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using onnx_io::Model;
using onnx_io::SharedWeights;

Model dynamic(Model model, bool known_rank) {
  model.graph.inputs[0].type.dimensions.reset();
  if (known_rank) model.graph.inputs[0].type.dimensions = {{{.symbol = "n"}, {.extent = 400}}};
  model.graph.outputs[0].type.dimensions.reset();
  return model;
}

bool agree_at(const Model& a, const Model& b, const Shape& shape) {
  const Feed feed{{"x", Array::generate(ElementType::Float, shape,
                                        [](int64_t i) { return static_cast<double>(i); })}};
  return distance(Session(runtime(), a).run(feed), Session(runtime(), b).run(feed)).within(1e-6);
}

// The tuned model computes something else here, to show which branch ran.
TEST(Guard, TheTunedBranchRunsAtItsShapeOnly) {
  for (const int64_t opset : {7, 13, 21}) {
    for (const bool known_rank : {true, false}) {
      const Model general =
          dynamic(model_of("x = input[2, 400] w = weight[400] y = add(x, w)", opset), known_rank);
      Model tuned = onnx_io::with_input_shapes(general, {{"x", {2, 400}}});
      tuned.graph.nodes[0].op_type = "Mul";
      for (const auto placement : {SharedWeights::Outside, SharedWeights::InEachBranch}) {
        const Model both = onnx_io::guarded(general, tuned, {{"x", {2, 400}}}, placement);
        EXPECT_TRUE(agree_at(both, tuned, {2, 400}));
        EXPECT_TRUE(agree_at(both, general, {3, 400}));
        EXPECT_TRUE(known_rank ||
                    (agree_at(both, general, {400}) && agree_at(both, general, {2, 400, 1})));
        EXPECT_EQ(both.graph.inputs[0].type, general.graph.inputs[0].type);
        EXPECT_EQ(onnx_io::infer_types(both).at("y").shape(), std::nullopt);
      }
    }
  }
}

TEST(Feed, IntegersSuitTheirUse) {
  Model model = model_of("x = input[1] w = weight[7] y = add(x, w)");
  model.graph.nodes = {
      {.op_type = "Gather", .inputs = {model.graph.initializers[0].name, "ids"}, .outputs = {"y"}}};
  const auto integers = [](const Shape& shape) {
    return onnx_io::TensorType::of(ElementType::Int64, shape);
  };
  model.graph.inputs = {{"ids", integers({1, 200})},
                        {"attention_mask", integers({1, 3})},
                        {"lengths", integers({1})}};
  const Feed feed = random_feed(model, 0);
  EXPECT_EQ(std::ranges::min(feed.at("ids").integers()), 0);
  EXPECT_EQ(std::ranges::max(feed.at("ids").integers()), 6);
  EXPECT_EQ(feed.at("attention_mask").integers(), (Shape{1, 1, 1}));
  EXPECT_EQ(feed.at("lengths").integers(), Shape{200});
}

}  // namespace
}  // namespace tensormend::test
