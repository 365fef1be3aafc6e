#include "onnx_io/bodies.h"

#include <algorithm>
#include <set>

#include "onnx_io/branches.h"
#include "onnx_io/function_bodies.h"
#include "onnx_io/proto.h"
#include "onnx_io/sensitivity.h"

namespace tensormend::onnx_io {
namespace {

void adopt_functions(Model& outer, const Model& changed) {
  allow_functions(outer);
  NameSet domains;
  for (const Opset& opset : changed.opsets) {
    if (std::ranges::contains(outer.opsets, opset.domain, &Opset::domain)) continue;
    domains.insert(opset.domain);
    outer.opsets.push_back(opset);
  }
  onnx::ModelProto rest = rest_of(outer);
  for (const onnx::ModelProto theirs = rest_of(changed);
       const onnx::FunctionProto& function : theirs.functions()) {
    if (domains.contains(function.domain())) *rest.add_functions() = function;
  }
  outer.rest = rest.SerializeAsString();
}

}  // namespace

std::vector<std::string> captured_by(const Graph& body) {
  return reads_of({.attributes = {{.value = std::vector{body}}}});
}

Model body_as_model(const Model& outer, const Graph& body,
                    const std::unordered_map<std::string, Array>& constants) {
  Model model{.ir_version = std::max(outer.ir_version, kFirstIrVersionWithFunctions),
              .opsets = outer.opsets,
              .graph = body,
              .rest = outer.rest,
              .is_body = true,
              .output_sensitivities = analyze_sensitivity(outer).sensitivities};
  Graph& graph = model.graph;
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (ValueInfo& port : *ports) port = {port.name, {port.type.element}};
  }
  graph.value_infos.clear();
  for (const std::string& name : captured_by(body)) {
    if (constants.contains(name)) {
      graph.initializers.push_back({.name = name, .array = constants.at(name)});
    } else {
      graph.inputs.push_back({.name = name});
    }
  }
  return model;
}

void replace_body(Model& outer, Graph& body, Model changed) {
  adopt_functions(outer, changed);
  const NameSet captured(std::from_range, captured_by(body));
  const NameSet own = names_in(body);
  Graph& graph = changed.graph;
  std::erase_if(graph.initializers,
                [&](const StoredTensor& tensor) { return captured.contains(tensor.name); });
  NameSet taken = names_in(outer.graph);
  const std::set<std::string> present(std::from_range, names_in(graph));
  std::unordered_map<std::string, std::string> names;
  for (const std::string& name : present) {
    if (taken.contains(name) && !own.contains(name) && !captured.contains(name)) names[name];
  }
  taken.insert_range(present);
  for (const std::string& name : present) {
    if (names.contains(name)) names[name] = unused_name(taken, "body");
  }
  rename(graph, names);
  body.nodes = std::move(graph.nodes);
  body.initializers = std::move(graph.initializers);
  body.value_infos.clear();
}

}  // namespace tensormend::onnx_io
