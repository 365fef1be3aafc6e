#include "optimizer/skip/wiring.h"

#include <algorithm>

namespace tensormend {

Wiring::Wiring(const onnx_io::Graph& graph)
    : outputs_(std::from_range, each(graph.outputs, &onnx_io::ValueInfo::name)) {
  for (const onnx_io::Node& node : graph.nodes) {
    bool follows = multiplies(node);
    for (const std::string& name : node.is("Shape") ? std::vector<std::string>() : reads_of(node)) {
      readers_[name].push_back(&node);
      follows = follows || follows_product(name);
    }
    for (const std::string& name : node.outputs) producers_[name] = &node;
    if (follows) after_products_.insert_range(node.outputs);
  }
}

const onnx_io::Node& Wiring::producer(const std::string& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? none_ : *found->second;
}

std::span<const onnx_io::Node* const> Wiring::readers(const std::string& value) const {
  const auto found = readers_.find(value);
  return found == readers_.end() ? std::span<const onnx_io::Node* const>() : found->second;
}

const onnx_io::Node& Wiring::only_reader(const std::string& value) const {
  return readers(value).size() == 1 && !outputs_.contains(value) ? *readers(value).front() : none_;
}

std::vector<bool> with_ancestors(const onnx_io::Graph& graph, std::vector<bool> nodes) {
  onnx_io::NameSet read;
  for (size_t i = nodes.size(); i-- > 0;) {
    const auto is_read = [&](const std::string& name) { return read.contains(name); };
    nodes[i] = nodes[i] || std::ranges::any_of(graph.nodes[i].outputs, is_read);
    if (nodes[i]) read.insert_range(reads_of(graph.nodes[i]));
  }
  return nodes;
}

}  // namespace tensormend
