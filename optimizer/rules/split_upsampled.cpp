#include <algorithm>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "optimizer/rules/rules.h"

namespace tensormend {
namespace {

bool upsamples(const EGraph& graph, ClassId id) {
  return std::ranges::any_of(graph.members(id), [&](NodeId member) {
    const ENode& node = graph.node(member);
    if (node.sealed || node.children.empty()) return false;
    const int64_t before = element_count(graph.node(node.children[0]).term->shape);
    return node.term->as<ConvTranspose>() != nullptr ||
           (node.term->as<View>() != nullptr && element_count(node.term->shape) >= 2 * before);
  });
}

/// A convolution, and the concatenation of channels that it reads.
std::vector<Match> find_decoders(const EGraph& graph) {
  std::vector<Match> matches;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ENode& node = graph.node(id);
    const Conv* conv = node.term->as<Conv>();
    if (conv == nullptr || node.sealed || node.children.empty() || conv->groups > 1 ||
        !graph.constant(node.children[1]))
      continue;
    for (const NodeId member : graph.members(node.children[0])) {
      const ENode& source = graph.node(member);
      const auto* concat = source.term->as<Concat>();
      if (concat != nullptr && concat->axis == 1 && !source.sealed &&
          std::ranges::any_of(source.children, std::bind_front(upsamples, std::cref(graph))))
        matches.push_back({id, member});
    }
  }
  return matches;
}

std::optional<Equation> sum_over_parts(const EGraph& graph, const Match& match) {
  const ENode& conv = graph.node(match[0]);
  const ENode& concat = graph.node(match[1]);
  Equation equation{.roots = {match[0]}};
  const auto variable = [&](ClassId id, bool constant) {
    const std::string name = fmt::format("v{}", equation.leaves.size());
    equation.leaves[name] = id;
    return (constant ? weight : input)(name, graph.node(id).term->shape);
  };
  const std::vector parts = each(concat.children, [&](ClassId id) { return variable(id, false); });
  std::vector operands{make(concat.term->op, parts)};
  for (const ClassId id : conv.children | std::views::drop(1))
    operands.push_back(variable(id, true));
  equation.left = {make(conv.term->op, operands)};

  // With a share of the bias each, equal parts are one piece to the search.
  if (operands.size() > 2)
    operands[2] = make(Mul{}, {operands[2], scalar(Rational(1, std::ssize(parts)))});
  const Tensor weights = operands[1];
  Tensor sum;
  for (int64_t start = 0; const Tensor& part : parts) {
    Box channels = whole(weights->shape);
    channels[1] = {std::exchange(start, start + part->shape[1]), 1, part->shape[1]};
    operands[0] = part;
    operands[1] = slice(weights, channels);
    const Tensor own = make(conv.term->op, operands);
    sum = sum ? make(Add{}, {sum, own}) : own;
  }
  equation.right = {sum};
  return equation;
}

}  // namespace

Rule split_upsampled() { return {"split-upsampled", find_decoders, sum_over_parts}; }

}  // namespace tensormend
