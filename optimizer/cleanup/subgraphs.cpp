#include "optimizer/cleanup/subgraphs.h"

#include <algorithm>

#include "onnx_io/bodies.h"
#include "optimizer/cleanup/knowledge.h"
#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

/// Tensormend's own guards are clean already, and have Reshapes that only look idle.
bool is_open_to_cleanups(const onnx_io::Node& node) {
  bool nested = false;
  onnx_io::for_each_subgraph(node, [&](const onnx_io::Graph&) { nested = true; });
  return nested && node.understood() && !node.name.starts_with("tensormend/");
}

/// A graph as the scope around its subgraphs.
class OuterScope {
 public:
  explicit OuterScope(const onnx_io::Model& model) : model_(model), known_(model) {}

  void pass(const onnx_io::Node& node) { known_.learn(node); }

  bool change(onnx_io::Graph& subgraph, const std::function<bool(onnx_io::Model&)>& apply) const {
    onnx_io::Model body{
        .ir_version = model_.ir_version, .opsets = model_.opsets, .graph = subgraph};
    onnx_io::Graph& graph = body.graph;
    if (body.required_inputs().size() < graph.inputs.size() || !sort_nodes(graph)) return false;
    for (onnx_io::ValueInfo& input : graph.inputs) input = {input.name, {input.type.element}};
    onnx_io::NameSet lent;
    for (const std::string& name : captured_by(graph)) {
      if (!constants_.contains(name)) {
        graph.inputs.push_back({name, static_part_of(known_.type(name))});
        continue;
      }
      lent.insert(name);
      graph.initializers.push_back({.name = name, .array = constants_.at(name)});
      if (reads_.at(name) > 1) graph.outputs.push_back({.name = name});
    }
    if (!apply(body)) return false;
    std::erase_if(graph.initializers,
                  [&](const onnx_io::StoredTensor& tensor) { return lent.contains(tensor.name); });
    graph.inputs = subgraph.inputs;
    graph.outputs = subgraph.outputs;
    subgraph = std::move(graph);
    return true;
  }

 private:
  /// Each `Knowledge` numbers its symbols anew, so those of this one would be taken for others.
  static onnx_io::TensorType static_part_of(onnx_io::TensorType type) {
    if (!type.dimensions) return type;
    for (onnx_io::Dimension& dimension : *type.dimensions) dimension.symbol.clear();
    return type;
  }

  const onnx_io::Model& model_;
  Knowledge known_;
  std::unordered_map<std::string, Array> constants_ = constants_of(model_);
  std::unordered_map<std::string, int> reads_ = count_reads(model_.graph);
};

}  // namespace

bool change_subgraphs(onnx_io::Model& model, const Deadline& deadline,
                      const std::function<bool(onnx_io::Model&)>& change) {
  std::vector<onnx_io::Node>& nodes = model.graph.nodes;
  auto left = std::ranges::count_if(nodes, is_open_to_cleanups);
  // Before IR version 4 each initializer of a subgraph would have to be one of its inputs.
  if (left == 0 || model.lists_initializers()) return false;
  OuterScope scope(model);
  bool changed = false;
  for (auto node = nodes.begin(); left > 0 && !deadline.passed(); ++node) {
    if (is_open_to_cleanups(*node)) {
      --left;
      onnx_io::for_each_subgraph(*node, [&](onnx_io::Graph& subgraph) {
        changed = scope.change(subgraph, change) || changed;
      });
    }
    if (left > 0) scope.pass(*node);
  }
  return changed;
}

}  // namespace tensormend
