#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/measure/distance.h"
#include "tests/support/models.h"
#include "tests/support/node_tests.h"

namespace tensormend::test {
namespace {

/// Empty if the IR cannot express the test's first output.
std::optional<Distance> error_of(const NodeTest& test) {
  if (test.inputs.empty()) return std::nullopt;
  const onnx_io::Import import = onnx_io::import_model(test.with_constants());
  const Tensor program = onnx_io::as_program(import).outputs.front();
  const auto opaque = [](const Tensor& node) { return node->as<Opaque>() != nullptr; };
  if (!import.leaf(test.model.graph.outputs[0].name) ||
      std::ranges::any_of(post_order(program), opaque)) {
    return std::nullopt;
  }
  Feed variables = test.inputs;
  for (const auto& [name, constant] : import.constants) variables[name] = constant.array;
  const Array actual = evaluated(program, variables);
  return distance({&actual, 1}, {test.outputs.data(), 1});
}

TEST(Backend, TheEvaluatorGivesTheExpectedOutputOfEachTestThatLowers) {
  const std::vector<NodeTest> tests = node_tests();
  if (tests.empty()) GTEST_SKIP() << "the ONNX package's test models are not installed";
  int checked = 0;
  for (const NodeTest& test : tests) {
    if (const auto error = error_of(test)) {
      EXPECT_LT(error->severity(), 1e-4) << test.name;
      ++checked;
    }
  }
  RecordProperty("checked", checked);
  EXPECT_GT(checked, 150);
}

}  // namespace
}  // namespace tensormend::test
