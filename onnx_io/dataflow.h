#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

using NameSet = std::unordered_set<std::string>;

/// Calls `visit` with each graph that is an attribute of `node`.
template <class NodeType, class Visit>
void for_each_subgraph(NodeType& node, Visit visit) {
  for (auto& attribute : node.attributes) {
    if (auto* graphs = std::get_if<std::vector<Graph>>(&attribute.value)) visit(graphs->front());
  }
}

/// Calls `visit` with each initializer and tensor attribute, in subgraphs too.
template <class GraphType, class Visit>
void for_each_tensor(GraphType& graph, Visit&& visit) {
  for (auto& tensor : graph.initializers) visit(tensor);
  for (auto& node : graph.nodes) {
    for (auto& attribute : node.attributes) {
      if (auto* tensor = std::get_if<StoredTensor>(&attribute.value)) visit(*tensor);
    }
    for_each_subgraph(node, [&](GraphType& subgraph) { for_each_tensor(subgraph, visit); });
  }
}

/// Whether it is a convolution or a matrix product.
bool multiplies(const Node& node);

/// Returns whether `node` is understood, and its type is in the space-separated list `op_types`.
bool is_one_of(const Node& node, std::string_view op_types);

/// The values that a node reads: its inputs, and those that its subgraphs take from outside.
std::vector<std::string> reads_of(const Node& node);

/// How often each value is read. Being an output of the graph counts as a read.
std::unordered_map<std::string, int> count_reads(const Graph& graph);

/// For each value that a node computes, that node's place.
std::unordered_map<std::string, size_t> producers_of(const Graph& graph);

/// What must stay available: the graph's outputs, and those of nodes that nothing reads.
std::vector<std::string> roots_of(const Graph& graph);

/// Adds each node to the count of its operator, in subgraphs too.
void count_operators(const Graph& graph, std::map<std::string, int>& counts);

/// The names of all values and nodes, in subgraphs too.
NameSet names_in(const Graph& graph);

/// A name of Tensormend's own from `stem`, which is not in `taken` and is added to it.
std::string unused_name(NameSet& taken, std::string_view stem);

/// Moves nodes, as little as possible, to after what they read. False if they form a cycle.
bool sort_nodes(Graph& graph);

}  // namespace tensormend::onnx_io
