#include "onnx_io/dataflow.h"

#include <algorithm>
#include <utility>

namespace tensormend::onnx_io {
namespace {

NameSet defined_in(const Graph& graph) {
  NameSet names(graph.sparse_initializers.begin(), graph.sparse_initializers.end());
  for (const ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const StoredTensor& tensor : graph.initializers) names.insert(tensor.name);
  for (const Node& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

}  // namespace

bool multiplies(const Node& node) {
  constexpr std::array kProducts{"Conv",        "ConvInteger",  "ConvTranspose", "Einsum",
                                 "Gemm",        "MatMul",       "MatMulInteger", "MatMulNBits",
                                 "QLinearConv", "QLinearMatMul"};
  return !node.opaque && std::ranges::contains(kProducts, node.op_type);
}

bool is_one_of(const Node& node, std::string_view op_types) {
  return node.understood() &&
         std::ranges::any_of(std::views::split(op_types, ' '), [&](const auto& type) {
           return std::ranges::equal(type, node.op_type);
         });
}

std::vector<std::string> reads_of(const Node& node) {
  std::vector<std::string> reads = node.inputs;
  std::erase(reads, "");
  for_each_subgraph(node, [&](const Graph& subgraph) {
    NameSet known = defined_in(subgraph);
    const auto capture = [&](const std::string& name) {
      if (known.insert(name).second) reads.push_back(name);
    };
    for (const Node& inner : subgraph.nodes) std::ranges::for_each(reads_of(inner), capture);
    for (const ValueInfo& output : subgraph.outputs) capture(output.name);
  });
  return reads;
}

std::unordered_map<std::string, int> count_reads(const Graph& graph) {
  std::unordered_map<std::string, int> counts;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : reads_of(node)) ++counts[name];
  }
  for (const ValueInfo& output : graph.outputs) ++counts[output.name];
  return counts;
}

std::unordered_map<std::string, size_t> producers_of(const Graph& graph) {
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) producers.emplace(name, i);
  }
  producers.erase("");
  return producers;
}

std::vector<std::string> roots_of(const Graph& graph) {
  const auto reads = count_reads(graph);
  std::vector<std::string> roots;
  for (const ValueInfo& output : graph.outputs) roots.push_back(output.name);
  for (const Node& node : graph.nodes) {
    const auto is_read = [&](const std::string& name) { return reads.contains(name); };
    if (std::ranges::none_of(node.outputs, is_read)) roots = chain(std::move(roots), node.outputs);
  }
  std::erase(roots, "");
  return roots;
}

void count_operators(const Graph& graph, std::map<std::string, int>& counts) {
  for (const Node& node : graph.nodes) {
    ++counts[node.standard() ? node.op_type : node.domain + "." + node.op_type];
    for_each_subgraph(node, [&](const Graph& inner) { count_operators(inner, counts); });
  }
}

NameSet names_in(const Graph& graph) {
  NameSet names = defined_in(graph);
  for (const ValueInfo& info : graph.value_infos) names.insert(info.name);
  for (const Node& node : graph.nodes) {
    names.insert(node.name);
    for_each_subgraph(node, [&](const Graph& subgraph) { names.merge(names_in(subgraph)); });
  }
  return names;
}

std::string unused_name(NameSet& taken, std::string_view stem) {
  std::string name = fmt::format("tensormend/{}", stem);
  while (!taken.insert(name).second) name += "_";
  return name;
}

bool sort_nodes(Graph& graph) {
  enum class State : uint8_t { New, Open, Done };
  const auto producers = producers_of(graph);
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, std::vector<std::string>>> stack;  // a node, and its unseen reads
  const auto open = [&](size_t node) {
    states[node] = State::Open;
    stack.emplace_back(node, reads_of(graph.nodes[node]));
    std::ranges::reverse(stack.back().second);
  };
  for (size_t first = 0; first < graph.nodes.size(); ++first) {
    if (states[first] == State::New) open(first);
    while (!stack.empty()) {
      auto& [node, reads] = stack.back();
      if (reads.empty()) {
        states[node] = State::Done;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(reads.back());
      reads.pop_back();
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::Open) return false;
      if (states[producer->second] == State::New) open(producer->second);
    }
  }
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const size_t node : order) sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
  return true;
}

}  // namespace tensormend::onnx_io
