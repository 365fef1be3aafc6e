#include <algorithm>

#include "onnx_io/import.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/types.h"
#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

using Aliases = std::unordered_map<std::string, std::string>;

Digest digest_of(const onnx_io::Node& node) {
  Digest digest = onnx_io::operation_digest(node).value_or(Digest::of(node.outputs.front()));
  for (const std::string& name : node.inputs) digest = digest.then(Digest::of(name));
  return digest;
}

/// Runtimes make an integer kernel of an operator with its own quantizing and dequantizing nodes.
bool must_stay_apart(const onnx_io::Node& node) {
  return node.is("QuantizeLinear") || node.is("DequantizeLinear");
}

bool passes_through(const onnx_io::Node& node, const std::unordered_map<std::string, int>& reads) {
  if (!node.has_input(0) || node.outputs.empty()) return false;
  const bool mask_unread = node.outputs.size() == 1 || !reads.contains(node.outputs[1]);
  return node.is("Identity") || (node.is("Dropout") && !node.has_input(2) && mask_unread);
}

/// Only arrays that start alike are read in full, so large models stay on the disk.
Aliases equal_initializers(const onnx_io::Model& model) {
  constexpr size_t kPrefix = 256;
  const auto constants = constants_of(model);
  std::unordered_map<Digest, std::vector<const onnx_io::StoredTensor*>> alike;
  for (const onnx_io::StoredTensor& tensor : model.graph.initializers) {
    Array start = tensor.array;
    start.bytes = start.bytes.first(std::min(start.bytes.size(), kPrefix));
    if (constants.contains(tensor.name)) alike[start.digest()].push_back(&tensor);
  }
  Aliases aliases;
  for (const auto& [prefix, tensors] : alike) {
    if (tensors.size() == 1) continue;
    std::unordered_map<Digest, std::string> firsts;
    for (const onnx_io::StoredTensor* tensor : tensors) {
      const auto [first, fresh] = firsts.try_emplace(tensor->array.digest(), tensor->name);
      if (!fresh) aliases[tensor->name] = first->second;
    }
  }
  return aliases;
}

}  // namespace

int constants_to_initializers(onnx_io::Model& model) {
  onnx_io::NameSet outputs;
  for (const onnx_io::ValueInfo& output : model.graph.outputs) outputs.insert(output.name);
  return static_cast<int>(std::erase_if(model.graph.nodes, [&](const onnx_io::Node& node) {
    const std::optional<Array> array = onnx_io::value_of_constant(node);
    if (!array || !array->numeric() || node.outputs.size() != 1 ||
        outputs.contains(node.outputs[0])) {
      return false;
    }
    const auto* given = node.find<onnx_io::StoredTensor>("value");
    onnx_io::StoredTensor tensor =
        given != nullptr ? *given : onnx_io::StoredTensor{.array = *array};
    tensor.name = node.outputs[0];
    model.add_initializer(std::move(tensor));
    return true;
  }));
}

int merge_duplicates(onnx_io::Model& model, onnx_io::NameSet& /*taken*/,
                     const CleanupContext& /*context*/) {
  int changes = constants_to_initializers(model);
  onnx_io::Graph& graph = model.graph;
  const onnx_io::NameSet pinned = pinned_names(graph);
  const auto reads = onnx_io::count_reads(graph);
  Aliases aliases = equal_initializers(model);
  std::erase_if(aliases, [&](const auto& alias) {
    return pinned.contains(alias.first) || !reads.contains(alias.first);
  });
  changes += static_cast<int>(aliases.size());

  std::unordered_map<Digest, std::vector<std::string>> computed;
  std::vector<onnx_io::Node> kept;
  for (onnx_io::Node& node : graph.nodes) {
    for (std::string& name : node.inputs) {
      if (const auto alias = aliases.find(name); alias != aliases.end()) name = alias->second;
    }
    std::vector<std::string> same;
    if (passes_through(node, reads)) {
      same = {node.inputs[0]};
    } else if (onnx_io::is_pure(node) && !must_stay_apart(node)) {
      const auto [first, fresh] = computed.try_emplace(digest_of(node), node.outputs);
      if (!fresh) same = first->second;
    }
    if (same.empty() || std::ranges::any_of(node.outputs, [&](const auto& name) {
          return pinned.contains(name);
        })) {
      kept.push_back(std::move(node));
      continue;
    }
    for (size_t i = 0; i < same.size(); ++i) aliases[node.outputs[i]] = same[i];
    ++changes;
  }
  graph.nodes = std::move(kept);
  std::erase_if(graph.value_infos,
                [&](const onnx_io::ValueInfo& info) { return aliases.contains(info.name); });
  return changes;
}

}  // namespace tensormend
