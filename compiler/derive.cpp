#include "compiler/derive.h"

#include <algorithm>

#include "compiler/frontend/from_program.h"
#include "mltp/build.h"

namespace tensormend::native {
namespace {

/// A product of weights, such as a collapsed chain's kernel, can take seconds and is mostly small.
constexpr int64_t kMostStoredElements = 1 << 18;

bool is_leaf(const Node& node) {
  const bool multiplies = node.as<Conv>() != nullptr || node.as<ConvTranspose>() != nullptr ||
                          node.as<MatMul>() != nullptr;
  return node.variable() != nullptr || node.as<Pointwise>() != nullptr ||
         (multiplies && element_count(node.shape) <= kMostStoredElements);
}

}  // namespace

Tensor as_it_lies(const Tensor& constant) {
  const auto* moved = constant->as<View>();
  if (moved == nullptr || !constant->formula.front().mask.always()) return constant;
  const Tensor& source = constant->operands.front();
  const bool in_order = element_count(source->shape) == element_count(constant->shape) &&
                        from_digits(moved->at, source->shape) ==
                            from_digits(coordinates(constant->shape), constant->shape);
  return in_order ? source : constant;
}

std::optional<Derivation> derivation_of(const Tensor& constant, ElementType type,
                                        const TypedWeights& weights, const Backend& deriver) {
  if (is_leaf(*constant) || variables_of(constant).empty()) return std::nullopt;
  std::map<std::string, Tensor> leaves;
  std::map<Digest, Tensor> over_inputs;
  for (const Tensor& node : post_order({&constant, 1}, [](const Node& n) { return !is_leaf(n); })) {
    if (is_leaf(*node)) {
      leaves[node->digest.hex()] = node;
      over_inputs[node->digest] = input(node->digest.hex(), node->shape);
      continue;
    }
    std::vector<Tensor> operands;
    for (const Tensor& operand : node->operands)
      operands.push_back(over_inputs.at(operand->digest));
    over_inputs[node->digest] = make(node->op, std::move(operands));
  }
  Graph graph = graph_of(over_inputs.at(constant->digest));
  for (Port& port : graph.inputs)
    port.type = graph.values[port.buffer].type = storage_type(leaves.at(port.name), weights);
  graph.values[graph.outputs.front().buffer].type = type;
  Derivation derivation{lower_graph(std::move(graph), deriver)};
  for (const Port& port : derivation.lowered.outline.inputs)
    derivation.leaves.push_back(leaves.at(port.name));
  return derivation;
}

}  // namespace tensormend::native
