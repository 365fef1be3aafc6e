#include <algorithm>

#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

bool may_have_effects(const onnx_io::Node& node) {
  bool effects = !node.understood();
  onnx_io::for_each_subgraph(node, [&](const onnx_io::Graph& subgraph) {
    effects = effects || std::ranges::any_of(subgraph.nodes, may_have_effects);
  });
  return effects;
}

}  // namespace

int remove_dead(onnx_io::Model& model, onnx_io::NameSet& /*taken*/,
                const CleanupContext& /*context*/) {
  onnx_io::Graph& graph = model.graph;
  onnx_io::NameSet live;
  for (const onnx_io::ValueInfo& output : graph.outputs) live.insert(output.name);
  if (!model.lists_initializers()) {
    for (const onnx_io::ValueInfo& input : graph.inputs) live.insert(input.name);
  }
  const auto is_live = [&](const std::string& name) { return live.contains(name); };
  onnx_io::NameSet gone;

  std::ranges::reverse(graph.nodes);
  size_t removed = std::erase_if(graph.nodes, [&](const onnx_io::Node& node) {
    const bool dead = std::ranges::none_of(node.outputs, is_live) && !may_have_effects(node);
    for (const std::string& name : dead ? node.outputs : onnx_io::reads_of(node)) {
      (dead ? gone : live).insert(name);
    }
    return dead;
  });
  std::ranges::reverse(graph.nodes);
  removed += std::erase_if(graph.initializers, [&](const onnx_io::StoredTensor& tensor) {
    return !is_live(tensor.name) && gone.insert(tensor.name).second;
  });
  for (auto* infos : {&graph.inputs, &graph.value_infos}) {
    std::erase_if(*infos, [&](const onnx_io::ValueInfo& info) { return gone.contains(info.name); });
  }
  return static_cast<int>(removed);
}

}  // namespace tensormend
