#include "onnx_io/fused/expand.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "onnx_io/fused/expansion.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/lower.h"

namespace tensormend::onnx_io {
namespace {

/// It has Range, and axes that count from the end.
constexpr int64_t kFirstOpsetToExpand = 11;

const FusedOperator* definition_of(const Node& node, const Model& model) {
  if (model.opset() < kFirstOpsetToExpand || model.opset() > kLastOpset || node.outputs.empty() ||
      node.is("LayerNormalization"))
    return nullptr;
  for (const auto table : {fused_attention_operators(), fused_feature_operators()}) {
    for (const FusedOperator& row : table) {
      if (row.op_type == node.op_type && row.domain == (node.standard() ? "" : node.domain))
        return &row;
    }
  }
  return nullptr;
}

/// By the first output of each expanded node.
using Assumptions = std::map<std::string, std::vector<ShapeAssumption>>;

/// Expands the nodes of `model` whose first output is not in `excluded`.
Assumptions expand_nodes(Model& model, const Types& seen, std::optional<int> release,
                         const NameSet& excluded) {
  Builder builder(model.opset(), names_in(model.graph));
  const auto reads = count_reads(model.graph);
  Assumptions assumptions;
  std::erase_if(model.graph.nodes, [&](const Node& node) {
    const FusedOperator* definition = definition_of(node, model);
    if (definition == nullptr || excluded.contains(node.outputs.front()) ||
        seen.at(node.outputs.front()).element != ElementType::Float)
      return false;
    try {
      std::vector<ShapeAssumption> assumed;
      std::vector<Value> results = definition->expand({node, seen, builder, assumed, release});
      results.resize(node.outputs.size());
      const auto outputs = std::views::zip(results, node.outputs);
      for (const auto& [result, name] : outputs)
        Site::require(!result.name.empty() || !reads.contains(name));
      for (const auto& [result, name] : outputs) {
        if (reads.contains(name)) builder.publish(result, name);
      }
      assumptions[node.outputs.front()] = std::move(assumed);
      return true;
    } catch (const IrError&) {
      return false;
    }
  });
  std::move(builder).add_to(model);
  sort_nodes(model.graph);
  return assumptions;
}

/// Returns the keys of the `assumptions` that may fail for other inputs of the `expanded` model.
NameSet find_unproved(Model expanded, const Types& seen, const Assumptions& assumptions) {
  bool has_open_rank = false;
  bool has_open_extent = false;
  for (ValueInfo& input : expanded.graph.inputs) {
    // A body's inputs declare no shape, and get the rank that the outer model gave them.
    if (expanded.is_body && seen.contains(input.name))
      input.type.dimensions.emplace(seen.at(input.name).shape().value_or(Shape()).size());
    has_open_rank |= !input.type.dimensions;
    has_open_extent |= !input.type.shape();
  }
  if (!has_open_extent || assumptions.empty()) return {};
  Types types = infer_types(expanded, Rules::Trusted);
  const auto is_proved = [&](const ShapeAssumption& assumption) {
    const auto& dimensions = types[assumption.value].dimensions;
    if (!assumption.axis) return !has_open_rank || dimensions;
    return dimensions && *assumption.axis < dimensions->size() &&
           (*dimensions)[*assumption.axis].extent >= 0;
  };
  NameSet unproved;
  for (const auto& [name, assumed] : assumptions) {
    if (!std::ranges::all_of(assumed, is_proved)) unproved.insert(name);
  }
  return unproved;
}

}  // namespace

std::vector<std::string> values_of_fused_nodes(const Model& model) {
  std::set<std::string> names;
  for (const Node& node : model.graph.nodes) {
    if (definition_of(node, model) == nullptr) continue;
    names.insert_range(node.inputs);
    names.insert(node.outputs.front());
  }
  names.erase("");
  return {std::from_range, names};
}

int expand_fused_nodes(Model& model, const Types& seen, std::optional<int> release) {
  // A node that is excluded hides the shapes behind it, so the others are tested again.
  for (NameSet excluded;;) {
    Model expanded = model;
    const Assumptions assumptions = expand_nodes(expanded, seen, release, excluded);
    const NameSet unproved = find_unproved(expanded, seen, assumptions);
    if (unproved.empty()) {
      model = std::move(expanded);
      return static_cast<int>(assumptions.size());
    }
    excluded.insert_range(unproved);
  }
}

}  // namespace tensormend::onnx_io
