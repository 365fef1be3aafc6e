#include "onnx_io/node_digest.h"

#include <algorithm>
#include <bit>

#include "base/overloaded.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/randomness.h"

namespace tensormend::onnx_io {
namespace {

bool is_repeatable(const Node& node) {
  bool same = node.understood() && !is_random(node);
  for_each_subgraph(node, [&](const Graph& graph) {
    same = same && std::ranges::all_of(graph.nodes, is_repeatable);
  });
  return same;
}

Digest digest_of_names(const auto& names) { return Digest::of(fmt::format("{}", names)); }

Digest digest_of_operation(const Node& node);

/// Within a subgraph the names count, since they are its wiring.
Digest digest_of_graph(const Graph& graph) {
  Digest digest = Digest::of(graph.rest);
  for (const auto* ends : {&graph.inputs, &graph.outputs}) {
    digest = digest.then({.low = ends->size()});
    for (const ValueInfo& end : *ends) digest = digest.then(Digest::of(end.name));
  }
  for (const StoredTensor& tensor : graph.initializers) {
    digest = digest.then(Digest::of(tensor.name)).then(digest_of(tensor));
  }
  for (const Node& node : graph.nodes) {
    digest = digest.then(digest_of_operation(node))
                 .then(digest_of_names(chain(node.inputs, node.outputs)));
  }
  return digest;
}

Digest digest_of_attribute(const Attribute& attribute) {
  const Overloaded value{
      [](std::monostate) { return Digest{}; },
      [](int64_t number) { return Digest{.low = static_cast<uint64_t>(number)}; },
      [](float number) { return Digest{.low = std::bit_cast<uint32_t>(number)}; },
      [](const std::string& text) { return Digest::of(text); },
      [](const Shape& numbers) { return Digest::of(std::as_bytes(std::span(numbers))); },
      [](const std::vector<float>& numbers) {
        return Digest::of(std::as_bytes(std::span(numbers)));
      },
      [](const StoredTensor& tensor) { return digest_of(tensor); },
      [](const std::vector<Graph>& graphs) { return digest_of_graph(graphs.front()); }};
  return Digest::of(attribute.name)
      .then(Digest::of(attribute.rest))
      .then(std::visit(value, attribute.value));
}

Digest digest_of_operation(const Node& node) {
  Digest digest = Digest::of(node.op_type);
  for (const auto* names : {&node.inputs, &node.outputs}) {
    digest = digest.then({.high = names->size()});
    for (const std::string& name : *names) digest = digest.then({.low = name.empty() ? 0U : 1U});
  }
  for (const Attribute& attribute : node.attributes) {
    digest = digest.then(digest_of_attribute(attribute));
  }
  return digest;
}

}  // namespace

Digest digest_of(const StoredTensor& tensor) {
  return tensor.array.digest().then(Digest::of(tensor.in_rest ? tensor.rest : ""));
}

std::optional<Digest> operation_digest(const Node& node) {
  return is_repeatable(node) ? std::optional(digest_of_operation(node)) : std::nullopt;
}

}  // namespace tensormend::onnx_io
