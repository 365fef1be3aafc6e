#include "onnx_io/limits.h"

#include "onnx_io/types.h"

#include "onnx_io/dataflow.h"

namespace tensormend::onnx_io {
namespace {

size_t count_nodes(const Graph& graph, int depth) {
  if (depth > kNestingLimit) {
    throw InputError("its subgraphs nest deeper than the limit of {}", kNestingLimit);
  }
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    for_each_subgraph(node,
                      [&](const Graph& subgraph) { count += count_nodes(subgraph, depth + 1); });
  }
  return count;
}

}  // namespace

void enforce_limits(std::string_view name, const TensorType& type) {
  if (!type.dimensions) return;
  if (type.dimensions->size() > kRankLimit) {
    throw InputError("\"{}\" has rank {}; the limit is {}", name, type.dimensions->size(),
                     kRankLimit);
  }
  double elements = 1;
  for (const Dimension& dimension : *type.dimensions) {
    elements *= static_cast<double>(std::max<int64_t>(dimension.extent, 1));
  }
  if (elements > static_cast<double>(kElementLimit)) {
    throw InputError("\"{}\" has {:.3g} elements; the limit is 2^32", name, elements);
  }
}

void enforce_limits(const Graph& graph) {
  if (const size_t count = count_nodes(graph, 0); count > kNodeLimit) {
    throw InputError("it has {} nodes; the limit is {}", count, kNodeLimit);
  }
  for (const ValueInfo& input : graph.inputs) enforce_limits(input.name, input.type);
  for_each_tensor(graph, [](const StoredTensor& tensor) {
    enforce_limits(tensor.name, TensorType::of(tensor.array.type, tensor.array.shape));
  });
}

void enforce_limits(const Model& model) {
  for (const auto& [name, type] : infer_types(model)) enforce_limits(name, type);
}

}  // namespace tensormend::onnx_io
