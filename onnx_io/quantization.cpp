#include "onnx_io/quantization.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "onnx_io/types.h"

namespace tensormend::onnx_io {

bool is_quantized_by_ort(const Node& node) {
  constexpr std::array kTypes{"MatMulNBits",        "QGemm",         "QLinearAdd",
                              "QLinearAveragePool", "QLinearConcat", "QLinearGlobalAveragePool",
                              "QLinearLeakyRelu",   "QLinearMul",    "QLinearSigmoid",
                              "QLinearSoftmax",     "QLinearWhere"};
  return node.domain == kOrtDomain && std::ranges::contains(kTypes, node.op_type) &&
         node.outputs.size() == 1;
}

bool has_quantizers(const Graph& graph) {
  std::map<std::string, int> operators;
  count_operators(graph, operators);
  return std::ranges::any_of(std::views::keys(operators), [](const std::string& type) {
    return type.contains("Quantize") || type.contains("QLinear") || type.ends_with("Integer");
  });
}

bool rounds_in_steps(const Model& model) {
  if (has_quantizers(model.graph)) return true;
  Types types = infer_types(model);
  const auto rounds = [&](const std::string& name) { return is_half(types[name].element); };
  return std::ranges::any_of(model.graph.nodes, [&](const Node& node) {
    return !node.is("Constant") && std::ranges::any_of(node.outputs, rounds);
  });
}

}  // namespace tensormend::onnx_io
