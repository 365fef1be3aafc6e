#include "optimizer/reference/probe.h"

#include "onnx_io/dataflow.h"

namespace tensormend {

onnx_io::Model probe_for(onnx_io::Model model, const Watched& watched) {
  onnx_io::Graph& graph = model.graph;
  onnx_io::NameSet taken = names_in(graph);
  const auto fresh = [&] {
    return onnx_io::unused_name(taken, fmt::format("probe{}", taken.size()));
  };
  const auto add = [&](const char* op_type, std::vector<std::string> inputs) {
    graph.nodes.push_back({op_type, std::move(inputs), {fresh()}});
    return graph.nodes.back().outputs.front();
  };
  const std::string flat = fresh();
  const std::string none = fresh();
  model.add_initializer({.name = flat, .array = Array::list({-1})});
  model.add_initializer({.name = none, .array = Array::list({})});
  graph.outputs.clear();
  for (const std::string& name : watched.for_type) {
    graph.outputs.push_back({.name = add("Shape", {name})});
    graph.outputs.push_back({.name = add("Gather", {add("Reshape", {name, flat}), none})});
  }
  for (const std::string& name : watched.for_elements) {
    graph.outputs.push_back({.name = add("Identity", {name})});
  }
  return model;
}

onnx_io::Observed read_probe(const Watched& watched, std::span<const Array> outputs) {
  onnx_io::Observed observed;
  auto next = outputs.begin();
  for (const std::string& name : watched.for_type) {
    observed.types[name] = onnx_io::TensorType::of(next[1].type, next[0].integers());
    next += 2;
  }
  for (const std::string& name : watched.for_elements) {
    const Array& value = *next++;
    if (value.numeric() && value.bytes.size() <= onnx_io::kMaxShapeBytes) {
      observed.values[name] = value;
    }
  }
  return observed;
}

}  // namespace tensormend
