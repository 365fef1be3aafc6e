#include "optimizer/targets/native/plain_path.h"

#include <algorithm>
#include <expected>

#include "compiler/assemble.h"
#include "compiler/frontend/from_model.h"
#include "onnx_io/specialize.h"
#include "optimizer/targets/native/partition.h"

namespace tensormend::native {
namespace {

std::vector<onnx_io::StoredTensor> overridable_initializers(const onnx_io::Model& model) {
  if (model.lists_initializers()) return {};
  std::vector<onnx_io::StoredTensor> found = model.graph.initializers;
  std::erase_if(found, [&](const onnx_io::StoredTensor& tensor) {
    return !tensor.array.numeric() ||
           !std::ranges::contains(model.graph.inputs, tensor.name, &onnx_io::ValueInfo::name);
  });
  return found;
}

/// The path on which `defaults` are inputs, or why the target has none.
std::expected<Plan, std::string> path_with_overrides(
    const Plan& plan, onnx_io::Model open, std::span<const onnx_io::StoredTensor> defaults,
    const Backend& backend) {
  std::erase_if(open.graph.initializers, [&](const onnx_io::StoredTensor& tensor) {
    return std::ranges::contains(defaults, tensor.name, &onnx_io::StoredTensor::name);
  });
  std::vector<Port> inputs = plan.inputs;
  for (const onnx_io::StoredTensor& tensor : defaults) {
    inputs.push_back({tensor.name, tensor.array.type, tensor.array.shape});
  }
  // Without constant weights ONNX Runtime's kernels are as good as ours, and need no compiling.
  onnx_io::Import import;
  if (!backend.falls_back) {
    onnx_io::InputShapes shapes;
    for (const Port& input : inputs) shapes[input.name] = input.shape;
    import = import_model(onnx_io::with_input_shapes(open, shapes), onnx_io::Rules::Trusted);
    try {
      require_kernels(import, backend);
    } catch (const InputError& error) {
      return std::unexpected(error.what());
    }
  }
  Graph graph = backend.falls_back ? graph_on_ort(open, inputs, plan.outputs) : graph_of(import);
  for (const onnx_io::StoredTensor& tensor : defaults) {
    graph.defaults.push_back(graph.port(tensor.name, graph.store(tensor.array)));
  }
  onnx_io::DerivedWeights weights(import);
  return make_plan(backend, lower_graph(std::move(graph), backend), std::ref(weights));
}

}  // namespace

onnx_io::Model frozen(onnx_io::Model model) {
  if (!model.lists_initializers()) model.graph.inputs = model.required_inputs();
  return model;
}

std::vector<Port> ports_of(const onnx_io::Import& import,
                           std::span<const onnx_io::ValueInfo> values) {
  return each(values, [&](const onnx_io::ValueInfo& value) {
    return Port{value.name, import.type_of(value.name),
                import.shape_of(value.name).value_or(Shape())};
  });
}

Plan plan_on_ort(const onnx_io::Model& original, const onnx_io::Import& import,
                 const Backend& backend) {
  const Graph graph = graph_on_ort(original, ports_of(import, import.model.required_inputs()),
                                   ports_of(import, import.model.graph.outputs));
  return make_plan(backend, lower_graph(graph, backend), nullptr);
}

Plan with_plain_path(Plan plan, const Source& source, const onnx_io::Import& import,
                     const Backend& backend, bool trusted,
                     const std::function<Plan()>& without_rewrites,
                     std::vector<std::string>& notes) {
  if (const auto defaults = overridable_initializers(source.given); !defaults.empty()) {
    std::expected<Plan, std::string> path =
        path_with_overrides(plan, source.given, defaults, backend);
    if (path) return with_plain(std::move(plan), std::move(*path));
    notes.push_back(fmt::format(
        "The plan refuses data for the initializers that are also inputs, since then {}.",
        path.error()));
  }
  if (plan.watched.empty()) return plan;
  const bool on_ort = backend.falls_back && trusted && !inputs_before_maxima(import).empty();
  return with_plain(std::move(plan),
                    on_ort ? plan_on_ort(source.original, import, backend) : without_rewrites());
}

}  // namespace tensormend::native
