#include <gmock/gmock.h>
#include <ranges>

#include "mltp/build.h"
#include "optimizer/targets/native/library_parts.h"
#include "runtime/ort/feed.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;
using onnx_io::Import;
using testing::ElementsAre;
using testing::HasSubstr;

/// Two parts around a node without a kernel. One value goes past it, and one output is an input.
onnx_io::Model model_in_parts(int64_t ir_version = 8, int64_t opset = 17) {
  const auto type = onnx_io::TensorType::of(ElementType::Float, {9, 20});
  onnx_io::Model model{.ir_version = ir_version, .opsets = {{.version = opset}}};
  model.graph = {.nodes = {{"MatMul", {"x", "w"}, {"m"}},
                           {"Softsign", {"m"}, {"s"}},
                           {"Relu", {"m"}, {"r"}},
                           {"Add", {"s", "r"}, {"y"}},
                           {"Identity", {"s"}, {"same"}},
                           {"Identity", {"y"}, {"twin"}}},
                 .inputs = {{"x", type}},
                 .outputs = {{"y", type}, {"same", type}, {"twin", type}}};
  model.add_initializer({.name = "w", .array = evaluated(weight("w", {20, 20}))});
  return model;
}

ModelWithLibrary library_of(const Import& import, std::span<const NamedTensor> values = {}) {
  return std::get<ModelWithLibrary>(draft_library(cpu_backend(), import, values).artifact);
}

double error_of_library(const ModelWithLibrary& compiled, const onnx_io::Model& original) {
  const Feed feed = random_feed(original, 3);
  return distance(library_runner(runtime(), compiled, true).run(feed),
                  ort_runner(runtime(), original).run(feed))
      .severity();
}

/// Code that gives `factor * x` for the model of `y = Abs(x)`, so that results tell what has run.
LibraryVersion telltale(const Import& import, const Backend& backend, int factor) {
  const NamedTensor wrong{"y", make(Mul{}, {input("x", {4}), scalar(factor)})};
  const Graph graph = graph_of_part(import, parts_with_kernels(import).at(0), {&wrong, 1});
  return {&backend, {{blueprint_of_part(lower_graph(graph, backend), backend)}}};
}

double result_for_minus_one(const ModelWithLibrary& compiled) {
  return library_runner(runtime(), compiled, false)
      .run({{"x", Array::of({4}, {-1, -1, -1, -1})}})
      .front()
      .at(0);
}

TEST(KernelLibrary, RunsEachPartAndTheModelRunsWithoutIt) {
  for (const auto& [ir_version, opset] :
       {std::pair(3, 7), {4, 9}, {5, 10}, {6, 11}, {7, 13}, {10, 21}}) {
    const onnx_io::Model model = model_in_parts(ir_version, opset);
    const ModelWithLibrary compiled = library_of(import_model(model));
    EXPECT_EQ(operators_of(compiled.model), "Part0 Softsign Part1 Checkpoint1");
    EXPECT_EQ(compiled.model.ir_version, std::max(ir_version, 8));
    EXPECT_EQ(compiled.model.graph.inputs.size(), 1);
    EXPECT_LT(error_of_library(compiled, model), 1e-6);
    EXPECT_LT(error_between(model, compiled.model), 1e-6);
    const onnx_io::Model inlined = with_parts_inlined(compiled.model);
    EXPECT_EQ(operators_of(inlined), "MatMul Relu Softsign Add Identity Identity");
    EXPECT_EQ(inlined.opsets.size(), 1);
  }
}

TEST(KernelLibrary, MatchesNoModelWithOtherWeights) {
  onnx_io::Model other = model_in_parts();
  other.graph.initializers[0].array = evaluated(weight("v", {20, 20}));
  const NamedTensor wrong{"y", input("s", {9, 20})};
  ModelWithLibrary compiled = library_of(import_model(model_in_parts()), {&wrong, 1});
  EXPECT_GT(error_of_library(compiled, model_in_parts()), 0.1);
  compiled.model = library_of(import_model(other), {&wrong, 1}).model;
  EXPECT_LT(error_of_library(compiled, other), 1e-6);
}

TEST(KernelLibrary, HasADomainOfItsOwnForEachModel) {
  onnx_io::Model other = model_in_parts();
  other.graph.nodes[1].op_type = "Softplus";
  EXPECT_NE(library_of(import_model(other)).model.opsets.back().domain,
            library_of(import_model(model_in_parts())).model.opsets.back().domain);
}

TEST(KernelLibrary, PicksTheBestCodeThatTheProcessorHasOrElseNone) {
  const Import import = import_model(model_of("x = input[4] y = pointwise(x, function=Abs)"));
  Database database;
  std::vector<Backend> backends;
  for (const cpu::Isa& isa : cpu::instruction_sets())
    backends.push_back(make_backend({}, {.architecture = std::string(isa.name)}, database));
  std::vector<LibraryVersion> versions;
  for (const auto& [isa, backend] : std::views::zip(cpu::instruction_sets(), backends))
    versions.push_back(telltale(import, backend, static_cast<int>(isa.lanes)));
  const std::vector<onnx_io::Part> parts = parts_with_kernels(import);
  EXPECT_EQ(result_for_minus_one(package(import, parts, versions)), -cpu::best_isa().lanes);
  EXPECT_EQ(result_for_minus_one(package(import, parts, std::span(versions).first(1))),
            cpu::best_isa().lanes == 16 ? -16 : 1);
  EXPECT_EQ(result_for_minus_one(package(import, parts, std::span(versions).last(1))), -4);
}

TEST(KernelLibrary, RefusesDataThatItWasNotCompiledFor) {
  ModelWithLibrary compiled = library_of(import_model(model_in_parts()));
  onnx_io::Graph& graph = compiled.model.graph;
  graph.inputs[0].type.dimensions.reset();
  const auto is_refused_as = [](const char* words) {
    return testing::ThrowsMessage<OrtError>(HasSubstr(words));
  };
  const auto run = [&] {
    library_runner(runtime(), compiled, false).run({{"x", evaluated(input("x", {2, 20}))}});
  };
  EXPECT_THAT(run, is_refused_as("lacks the shape"));
  graph.initializers[0].array = evaluated(weight("v", {20, 20}));
  EXPECT_THAT(run, is_refused_as("is not the weight that it was compiled with"));
  graph.inputs.push_back({"w", onnx_io::TensorType::of(ElementType::Float, {20, 20})});
  EXPECT_THAT(run, is_refused_as("is not constant"));
}

TEST(KernelLibrary, DropsARewriteThatReadsWhatItsPartCannotSee) {
  const Import import = import_model(model_in_parts());
  const std::vector<onnx_io::Part> parts = parts_with_kernels(import);
  EXPECT_THAT(parts.at(0).outputs, ElementsAre("m", "r"));
  EXPECT_THAT(parts.at(1).inputs, ElementsAre("s", "r"));
  const Selection selection{
      .values = {{"y", input("x", {9, 20})}, {"r", input("m", {9, 20})}},
      .rule_uses = {{.name = "far", .nodes = {"y"}}, {.name = "near", .nodes = {"r"}}}};
  const Selection kept = within_parts(selection, import, parts);
  EXPECT_THAT(kept.values, ElementsAre(testing::Field(&NamedTensor::name, "r")));
  EXPECT_THAT(kept.rule_uses, ElementsAre(testing::Field(&Rewrite::name, "near")));
}

}  // namespace
}  // namespace tensormend::test
