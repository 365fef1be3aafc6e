#include "onnx_io/export.h"

#include <algorithm>
#include <unordered_map>

#include "onnx_io/emit.h"

namespace tensormend::onnx_io {
namespace {

void add_fragment(Model& model, Fragment fragment) {
  for (StoredTensor& tensor : fragment.initializers) model.add_initializer(std::move(tensor));
  std::ranges::move(fragment.nodes, std::back_inserter(model.graph.nodes));
}

/// What is still in use once some values are replaced.
struct Liveness {
  std::vector<bool> nodes;
  std::vector<NamedTensor> replacements;
};

Liveness find_live(const Graph& graph, std::span<const NamedTensor> replacements, Folding folding) {
  std::unordered_map<std::string, Tensor> programs;
  for (const auto& [name, tensor] : replacements) programs[name] = tensor;
  const auto producers = producers_of(graph);
  Liveness live{.nodes = std::vector<bool>(graph.nodes.size())};
  std::vector<std::string> pending = roots_of(graph);
  for (NameSet seen; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(name).second) continue;
    if (const auto program = programs.find(name); program != programs.end()) {
      live.replacements.push_back({name, program->second});
      // A weight that is read as it is may come from a Constant node.
      const auto varies = [&](const tensormend::Node& node) {
        return !node.constant || folding == Folding::AtLoad;
      };
      for (const Tensor& part : post_order({&program->second, 1}, varies)) {
        if (part->variable() != nullptr) pending.push_back(part->variable()->name);
      }
    } else if (const auto producer = producers.find(name); producer != producers.end()) {
      live.nodes[producer->second] = true;
      pending = chain(std::move(pending), reads_of(graph.nodes[producer->second]));
    }
  }
  std::ranges::reverse(live.replacements);
  return live;
}

}  // namespace

Model export_model(std::span<const NamedTensor> outputs, int64_t opset,
                   const ConstantValues& values) {
  Model model = blank_model(opset);
  NameSet names;
  for (const auto& [name, tensor] : outputs) {
    names.insert(name);
    model.graph.outputs.push_back(
        {.name = name, .type = TensorType::of(ElementType::Float, tensor->shape)});
    for (const Tensor& leaf : variables_of(tensor)) {
      if (leaf->constant || !names.insert(leaf->variable()->name).second) continue;
      model.graph.inputs.push_back({.name = leaf->variable()->name,
                                    .type = TensorType::of(ElementType::Float, leaf->shape)});
    }
  }
  add_fragment(model, emit(outputs, opset, names, values, Folding::Ahead));
  return model;
}

void drop_orphans(Model& model, const Graph& before) {
  Graph& graph = model.graph;
  const auto read_before = count_reads(before);
  const auto read_now = count_reads(graph);
  NameSet overridable;
  if (!model.lists_initializers()) {
    for (const ValueInfo& input : graph.inputs) overridable.insert(input.name);
  }
  NameSet dropped;
  std::erase_if(graph.initializers, [&](const StoredTensor& tensor) {
    const std::string& name = tensor.name;
    const bool orphan = read_before.contains(name) && !read_now.contains(name);
    return orphan && !overridable.contains(name) && dropped.insert(name).second;
  });
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return dropped.contains(input.name); });
  std::erase_if(graph.value_infos, [&](const ValueInfo& info) {
    return read_before.contains(info.name) && !read_now.contains(info.name);
  });
}

Model splice(const Model& model, std::span<const NamedTensor> replacements,
             const ConstantValues& values, Folding folding, const SymbolSources& symbols) {
  const Liveness live = find_live(model.graph, replacements, folding);
  Model result = model;
  result.graph.nodes.clear();
  for (size_t i = 0; i < live.nodes.size(); ++i) {
    if (live.nodes[i]) result.graph.nodes.push_back(model.graph.nodes[i]);
  }
  add_fragment(result, emit(live.replacements, model.opset(), names_in(model.graph), values,
                            folding, symbols));
  if (!sort_nodes(result.graph)) throw InternalError("the replacements form a cycle");
  drop_orphans(result, model.graph);
  return result;
}

}  // namespace tensormend::onnx_io
