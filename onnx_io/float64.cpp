#include "onnx_io/float64.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "onnx_io/dataflow.h"
#include "onnx_io/types.h"

namespace tensormend::onnx_io {
namespace {

constexpr auto kSums = std::to_array<std::string_view>(
    {"CumSum", "Gemm", "LayerNormalization", "LogSoftmax", "MatMul", "ReduceLogSumExp",
     "ReduceMean", "ReduceSum", "ReduceSumSquare", "Softmax"});

Node cast_node(std::string from, std::string to, ElementType type) {
  return {"Cast", {std::move(from)}, {std::move(to)}, {{"to", int64_t{std::to_underlying(type)}}}};
}

}  // namespace

std::optional<Model> with_float64_sums(Model model) {
  Types types = infer_types(model);
  NameSet taken = names_in(model.graph);
  const auto fresh = [&] { return unused_name(taken, fmt::format("float64/{}", taken.size())); };
  const auto is_float = [&](const std::string& name) {
    return types[name].element == ElementType::Float;
  };
  std::vector<Node>& nodes = model.graph.nodes;
  const size_t before = nodes.size();
  for (Node& node : std::exchange(nodes, {})) {
    if (const auto dimensions =
            node.is("GlobalAveragePool") ? types[node.inputs[0]].dimensions : std::nullopt) {
      const Shape axes(std::from_range,
                       std::views::iota(2Z, std::max(std::ssize(*dimensions), 2Z)));
      node.op_type = "ReduceMean";
      if (model.opset() < 18) {
        node.attributes = {{"axes", axes}};
      } else {
        model.add_initializer(
            {.name = node.inputs.emplace_back(fresh()), .array = Array::list(axes)});
      }
    }
    if (!node.understood() || !std::ranges::contains(kSums, node.op_type) ||
        node.outputs.size() != 1 || !is_float(node.inputs[0])) {
      nodes.push_back(std::move(node));
      continue;
    }
    for (std::string& input : node.inputs) {
      if (!is_float(input)) continue;
      input = nodes.emplace_back(cast_node(input, fresh(), ElementType::Double)).outputs[0];
    }
    const std::string result = std::exchange(node.outputs[0], fresh());
    nodes.append_range(std::array{node, cast_node(node.outputs[0], result, ElementType::Float)});
  }
  if (nodes.size() == before) return std::nullopt;
  return model;
}

}  // namespace tensormend::onnx_io
