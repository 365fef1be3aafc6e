#include "onnx_io/data_independence.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/known_operators.h"

namespace tensormend::onnx_io {
namespace {

bool all_within(const NameSet& set, std::span<const std::string> names) {
  return std::ranges::all_of(
      names, [&](const std::string& name) { return name.empty() || set.contains(name); });
}

void follow_node(const Node& node, DataIndependent& fixed);

/// With a fixed condition, a result is as fixed as both branches make it. Exporters write such an
/// If for a squeeze, which depends on an extent.
void follow_branches(const Node& node, DataIndependent& fixed) {
  if (!all_within(fixed.values, node.inputs)) return;
  std::vector<DataIndependent> branches;
  for_each_subgraph(node, [&](const Graph& graph) {
    DataIndependent inner;
    for (const std::string& name : reads_of(node)) {
      if (fixed.shapes.contains(name)) inner.shapes.insert(name);
      if (fixed.values.contains(name)) inner.values.insert(name);
    }
    for (const StoredTensor& tensor : graph.initializers) {
      inner.shapes.insert(tensor.name);
      inner.values.insert(tensor.name);
    }
    for (const Node& step : graph.nodes) follow_node(step, inner);
    DataIndependent& results = branches.emplace_back();
    for (const auto& [outer, output] : std::views::zip(node.outputs, graph.outputs)) {
      if (inner.shapes.contains(output.name)) results.shapes.insert(outer);
      if (inner.values.contains(output.name)) results.values.insert(outer);
    }
  });
  for (const std::string& name : node.outputs) {
    const auto in_both = [&](NameSet DataIndependent::* set) {
      return std::ranges::all_of(branches, [&](const auto& b) { return (b.*set).contains(name); });
    };
    if (in_both(&DataIndependent::shapes)) fixed.shapes.insert(name);
    if (in_both(&DataIndependent::values)) fixed.values.insert(name);
  }
}

void follow_node(const Node& node, DataIndependent& fixed) {
  if (!node.opaque && !node.standard() && all_within(fixed.shapes, node.inputs))
    fixed.shapes.insert_range(node.outputs);
  if (!node.understood()) return;
  if (node.is("If")) follow_branches(node, fixed);
  const KnownOperator& known = *known_operator(node.op_type);
  const std::span<const std::string> inputs = node.inputs;
  if (known.rule == ShapeRule::None || !all_within(fixed.shapes, inputs) ||
      !all_within(fixed.values, inputs.subspan(std::min(known.sized_from, inputs.size())))) {
    return;
  }
  fixed.shapes.insert(node.outputs.begin(), node.outputs.end());
  const bool measures = node.is("Shape") || node.is("Size");
  if (!measures && !(is_pure(node) && all_within(fixed.values, inputs))) return;
  fixed.values.insert(node.outputs.begin(), node.outputs.end());
  const auto is_size = [&](const std::string& name) { return fixed.sizes.contains(name); };
  if (measures || std::ranges::any_of(inputs, is_size)) {
    fixed.sizes.insert(node.outputs.begin(), node.outputs.end());
  }
}

}  // namespace

DataIndependent find_data_independent(const Import& import) {
  DataIndependent fixed;
  for (const auto& [name, type] : import.types) {
    if (type.shape()) fixed.shapes.insert(name);
  }
  for (const auto& [name, constant] : import.constants) {
    fixed.shapes.insert(name);
    fixed.values.insert(name);
  }
  for (const Node& node : import.model.graph.nodes) follow_node(node, fixed);
  for (NameSet* set : {&fixed.shapes, &fixed.values, &fixed.sizes}) set->erase("");
  return fixed;
}

}  // namespace tensormend::onnx_io
