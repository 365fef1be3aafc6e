#include "optimizer/report/layers.h"

#include <gmock/gmock.h>

#include "runtime/ort/profile.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using testing::ElementsAre;

/// Each step is an operator and the name of its result, and reads the step before.
onnx_io::Model steps(const std::vector<std::pair<std::string, std::string>>& list) {
  onnx_io::Model model;
  std::string last = "x";
  for (const auto& [op_type, result] : list) {
    model.graph.nodes.push_back({.op_type = op_type, .inputs = {last}, .outputs = {result}});
    last = result;
  }
  model.graph.outputs.push_back({.name = last});
  return model;
}

TEST(Layers, ARewriteOfTwoProductsJoinsTheirLayers) {
  const auto before = steps({{"Conv", "a"}, {"Relu", "b"}, {"Conv", "c"}, {"Conv", "y"}});
  const auto after = steps({{"Pad", "p"}, {"MatMul", "a"}, {"Relu", "b"}, {"Conv", "y"}});
  EXPECT_THAT(cut_into_layers(std::array{&before}).names, ElementsAre("a", "c", "y"));
  const Layering both = cut_into_layers(std::array{&before, &after});
  EXPECT_THAT(both.names, ElementsAre("a", "c"));
  EXPECT_THAT(both.layer_of, ElementsAre(ElementsAre(0, 0, 1, 1), ElementsAre(0, 0, 0, 1)));
}

TEST(Layers, ModelsThatShareNoNameAreOneLayer) {
  const auto a = steps({{"Conv", "a"}, {"Conv", "b"}});
  const auto b = steps({{"Conv", "c"}});
  EXPECT_THAT(cut_into_layers(std::array{&a, &b}).layer_of,
              ElementsAre(ElementsAre(0, 0), ElementsAre(0)));
}

TEST(Layers, NothingIsLoadedAfterTheDeadline) {
  const auto model = steps({{"Relu", "y"}});
  EXPECT_THAT([&] { time_layers(std::array{&model}, runtime(), {}, Deadline(0)); },
              testing::ThrowsMessage<OrtError>(testing::HasSubstr("time limit")));
}

TEST(Layers, AProfileCountsABranchOnce) {
  const auto runs = parse_profile(R"([
      {"name": "c_kernel_time", "dur": 1500, "args": {"op_name": "Conv"}},
      {"name": "guard_kernel_time", "dur": 1600, "args": {"op_name": "If"}},
      {"name": "model_run", "dur": 1700}])");
  ASSERT_EQ(runs.size(), 1);
  EXPECT_THAT(runs[0], ElementsAre(testing::FieldsAre("c_kernel_time", "Conv", 1.5)));
  EXPECT_THROW(parse_profile("[{"), OrtError);
}

}  // namespace
}  // namespace tensormend::test
