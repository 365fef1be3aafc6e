#include "optimizer/reference/observed_shapes.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/data_independence.h"
#include "optimizer/reference/probe.h"
#include "runtime/ort/feed.h"

namespace tensormend {
namespace {

/// Whether a run is needed for a value's type, and can show it.
bool needs_a_look(const std::string& name, const onnx_io::Import& import,
                  const onnx_io::Types& certain) {
  const auto found = certain.find(name);
  const ElementType element = import.type_of(name);
  return (found == certain.end() || !found->second.shape()) && !import.constants.contains(name) &&
         (element == ElementType::Undefined || size_of(element) != 0);
}

Watched worth_watching(const onnx_io::Import& import, const onnx_io::Types& certain) {
  const onnx_io::DataIndependent fixed = find_data_independent(import);
  const std::vector<onnx_io::Node>& nodes = import.model.graph.nodes;
  onnx_io::NameSet meet_data;
  for (const onnx_io::Node& node : nodes) {
    if (!node.outputs.empty() && fixed.values.contains(node.outputs.front())) continue;
    for (const std::string& name : reads_of(node)) meet_data.insert(name);
  }
  Watched watched;
  for (const onnx_io::Node& node : nodes) {
    for (const std::string& name : node.outputs) {
      if (fixed.shapes.contains(name) && needs_a_look(name, import, certain)) {
        watched.for_type.push_back(name);
      }
      if (node.outputs.size() == 1 && fixed.sizes.contains(name) && meet_data.contains(name)) {
        watched.for_elements.push_back(name);
      }
    }
  }
  return watched;
}

/// Adds what a run shows to `observed`. False if the run fails.
bool observe(const onnx_io::Model& model, const Watched& watched, const OnnxRuntime& runtime,
             const Feed& feed, onnx_io::Observed& observed) try {
  const onnx_io::Observed seen =
      read_probe(watched, Session(runtime, probe_for(model, watched), Session::Mode::Reference)
                              .run(random_feed(model, 0, Floats::Normal, feed)));
  for (const auto& [name, type] : seen.types) observed.types[name] = type;
  for (const auto& [name, value] : seen.values) observed.values[name] = value;
  return true;
} catch (const OrtError&) {
  return false;
}

}  // namespace

onnx_io::Import import_with_observed_shapes(const onnx_io::Model& model, const OnnxRuntime& runtime,
                                            const Feed& feed) {
  // What one run shows can carry inference through a function or a loop, to more that a run can.
  constexpr int kMaxRuns = 4;
  onnx_io::Observed observed;
  onnx_io::Import import = import_model(model);
  for (int run = 0; run < kMaxRuns; ++run) {
    const Watched watched =
        worth_watching(import, infer_types(import.model, onnx_io::Rules::Trusted, observed.types));
    if (watched.for_type.empty() || !observe(model, watched, runtime, feed, observed)) break;
    import = import_model(model, onnx_io::Rules::All, observed);
  }
  for (const onnx_io::ValueInfo& output : model.graph.outputs) {
    if (!import.shape_of(output.name)) import.types[output.name] = output.type;
  }
  return import;
}

void observe_output_shapes(onnx_io::Model& model, const OnnxRuntime& runtime, const Feed& feed) {
  const onnx_io::Import import = import_model(model, onnx_io::Rules::Trusted);
  const onnx_io::NameSet fixed = find_data_independent(import).shapes;
  Watched watched;
  for (const onnx_io::ValueInfo& output : model.graph.outputs) {
    if (!output.type.shape() && size_of(output.type.element) != 0 && fixed.contains(output.name)) {
      watched.for_type.push_back(output.name);
    }
  }
  onnx_io::Observed observed;
  if (watched.for_type.empty() || !observe(model, watched, runtime, feed, observed)) return;
  for (onnx_io::ValueInfo& output : model.graph.outputs) {
    if (observed.types.contains(output.name)) output.type = observed.types.at(output.name);
  }
}

}  // namespace tensormend
