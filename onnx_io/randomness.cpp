#include "onnx_io/randomness.h"

#include <algorithm>

#include "onnx_io/dataflow.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

/// From the name of the result, less the prefix that a guard's branch gives it.
int64_t seed_for(const Node& node) {
  std::string_view name = node.outputs.empty() ? std::string_view() : node.outputs.front();
  for (const std::string_view prefix : {"tensormend/", "tuned/", "general/"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  constexpr uint64_t kExactInFloat = 1 << 24;
  return static_cast<int64_t>(Digest::of(name).low % kExactInFloat);
}

/// Returns the number of random nodes.
int fix_seeds(Graph& graph) {
  int count = 0;
  for (Node& node : graph.nodes) {
    for_each_subgraph(node, [&](Graph& subgraph) { count += fix_seeds(subgraph); });
    if (!is_random(node)) continue;
    ++count;
    if (std::ranges::contains(node.attributes, std::string_view("seed"), &Attribute::name))
      continue;
    const int64_t number = seed_for(node);
    Attribute& seed = node.attributes.emplace_back(
        Attribute{.name = "seed", .value = static_cast<float>(number)});
    if (node.op_type == "Dropout") seed.value = number;
  }
  return count;
}

/// Functions stay serialised, so each body makes the way to plain values and back as a graph.
int fix_seeds_in_functions(std::string& rest) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(rest) || proto.functions().empty()) return 0;
  int count = 0;
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    onnx::ModelProto wrapper;
    *wrapper.mutable_graph()->mutable_node() = function.node();
    Model body = from_proto(std::move(wrapper), nullptr);
    count += fix_seeds(body.graph);
    *function.mutable_node() = to_proto(body, write_inline).graph().node();
  }
  rest = proto.SerializeAsString();
  return count;
}

}  // namespace

bool is_random(const Node& node) {
  const std::string& type = node.op_type;
  return node.standard() && (type.starts_with("Random") || type == "Bernoulli" ||
                             type == "Multinomial" || (type == "Dropout" && node.has_input(2)));
}

bool draws_random_numbers(Model model) {
  return fix_seeds(model.graph) + fix_seeds_in_functions(model.rest) > 0;
}

Model with_fixed_seeds(Model model) {
  fix_seeds(model.graph);
  fix_seeds_in_functions(model.rest);
  return model;
}

}  // namespace tensormend::onnx_io
