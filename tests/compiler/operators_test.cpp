#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/frontend/from_model.h"
#include "compiler/frontend/operators.h"
#include "onnx_io/known_operators.h"
#include "runtime/measure/distance.h"
#include "tests/support/node_tests.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;

/// Empty if the model has no static shapes, or needs ONNX Runtime.
std::optional<Plan> native_plan(const onnx_io::Import& import) try {
  const LoweredModule lowered = lower_graph(graph_of(import), cpu_backend());
  const auto falls_back = [](const Launch& launch) {
    return std::holds_alternative<OrtCall>(launch.work);
  };
  if (std::ranges::any_of(launches_of(lowered), falls_back)) return std::nullopt;
  onnx_io::DerivedWeights weights(import);
  return make_plan(cpu_backend(), lowered, std::ref(weights));
} catch (const InputError&) {
  return std::nullopt;
}

/// One node of an operator in the table, on types that kernels have.
bool should_be_native(const NodeTest& test) {
  const std::vector<onnx_io::Node>& nodes = test.model.graph.nodes;
  const auto suits = [](const Array& array) { return has_kernels(array.type) && array.size() > 0; };
  return nodes.size() == 1 && std::ranges::all_of(test.outputs, suits) &&
         std::ranges::all_of(std::views::values(test.inputs), suits) &&
         std::ranges::contains(native_operators(), nodes[0].op_type, &NativeOperator::op_type);
}

/// Parts of the names of the cases that have no kernel. Any other that is skipped fails the test.
constexpr auto kLeftToOrt = std::to_array<std::string_view>(
    {"last_window_starts_on_pad", "pad_axes", "pad_negative_axes", "output_size_reduce_by_one",
     "with_argmax", "pow_types_int", "div_int32", "reduce_max_bool", "nearest", "antialias",
     "tf_crop_and_resize", "half_pixel_symmetric", "downsample_scales_linear_align_corners",
     "downsample_scales_cubic_align_corners"});

TEST(NativeOperators, EachPassesItsOnnxNodeTests) {
  const std::vector<NodeTest> tests = node_tests_for_kernels();
  if (tests.empty()) GTEST_SKIP() << "the ONNX package's test models are not installed";
  std::set<std::string, std::less<>> covered;
  for (const NodeTest& test : tests) {
    int checked = 0;
    for (const onnx_io::Import& import : test.imports()) {
      const std::optional<Plan> plan = native_plan(import);
      if (!plan) continue;
      EXPECT_LT(distance(plan_runner(*plan, {}).run(test.inputs), test.outputs).severity(), 1e-5)
          << test.name;
      for (const onnx_io::Node& node : test.model.graph.nodes) covered.insert(node.op_type);
      ++checked;
    }
    const auto names_it = [&](std::string_view part) { return test.name.contains(part); };
    EXPECT_TRUE(checked > 0 || !should_be_native(test) || std::ranges::any_of(kLeftToOrt, names_it))
        << test.name;
  }
  const auto expect_covered = [&](std::string_view type) {
    EXPECT_TRUE(covered.contains(type)) << type;
  };
  for (const NativeOperator& entry : native_operators()) {
    if (onnx_io::known_operator(entry.op_type) != nullptr) expect_covered(entry.op_type);
  }
  for (const Function& function : functions()) expect_covered(function.name);
  for (const auto table : {onnx_io::layout_lowerings(), onnx_io::arithmetic_lowerings()}) {
    for (const onnx_io::Lowering& entry : table) expect_covered(entry.op_type);
  }
}

}  // namespace
}  // namespace tensormend::test
