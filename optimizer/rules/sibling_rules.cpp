// Rules that make one operator of a whole group of parallel ones, and slice its result.

#include <algorithm>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "optimizer/rules/rules.h"

namespace tensormend {
namespace {

constexpr size_t kMaxSiblings = 64;

/// What siblings must have in common, or nothing for an e-node that the rule leaves alone.
using Kinship = std::optional<std::string> (*)(const EGraph&, const ENode&);
/// From the siblings over variables, the one operator and the axis on which it stacks their
/// results.
using Merge = std::pair<Tensor, size_t> (*)(std::span<const Tensor>);

/// A matmul by a matrix of weights, or a convolution with weights.
bool is_layer(const EGraph& graph, const ENode& node) {
  if (node.sealed || node.children.empty()) return false;
  const bool product =
      node.term->as<MatMul>() != nullptr && node.term->operands[1]->shape.size() == 2;
  const auto constant = [&](ClassId id) { return graph.constant(id) != nullptr; };
  return (product || node.term->as<Conv>() != nullptr) &&
         std::ranges::all_of(node.children | std::views::drop(1), constant);
}

/// Merging a merged operator with its own parts would gain nothing.
bool is_stack(const EGraph& graph, ClassId id) {
  return std::ranges::all_of(graph.members(id), [&](NodeId member) {
    return graph.node(member).term->as<Concat>() != nullptr;
  });
}

/// Each group, less the members that wait for another's result.
std::vector<Match> find_siblings(const EGraph& graph, Kinship kinship) {
  std::map<std::string, Match> groups;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_layer(graph, graph.node(id))) continue;
    const std::optional<std::string> key = kinship(graph, graph.node(id));
    if (!key) continue;
    Match& group = groups[*key];
    const auto same = [&](NodeId other) { return graph.find(other) == graph.find(id); };
    if (group.size() < kMaxSiblings && std::ranges::none_of(group, same)) group.push_back(id);
  }
  std::vector<Match> matches;
  for (const Match& group : std::views::values(groups)) {
    if (group.size() < 2) continue;
    Match ready = group;
    std::erase_if(ready,
                  [&](NodeId id) { return graph.descends({graph.node(id).children[0]}, group); });
    if (ready.size() > 1) matches.push_back(std::move(ready));
  }
  return matches;
}

Equation merged(const EGraph& graph, const Match& match, Merge merge) {
  Equation equation{.roots = match};
  std::map<ClassId, Tensor> variables;
  for (const NodeId id : match) {
    std::vector<Tensor> operands;
    for (const ClassId child : graph.node(id).children) {
      const std::string name = fmt::format("v{}", variables.size());
      const auto [entry, fresh] = variables.try_emplace(
          graph.find(child),
          (operands.empty() ? input : weight)(name, graph.node(child).term->shape));
      if (fresh) equation.leaves[name] = child;
      operands.push_back(entry->second);
    }
    equation.left.push_back(make(graph.node(id).term->op, std::move(operands)));
  }
  const auto [all, axis] = merge(equation.left);
  for (int64_t start = 0; const Tensor& sibling : equation.left) {
    Box box = whole(sibling->shape);
    box[axis].start = std::exchange(start, start + sibling->shape[axis]);
    equation.right.push_back(slice(all, box));
  }
  return equation;
}

Tensor stacked(std::span<const Tensor> siblings, size_t axis, const auto& part) {
  return make(Concat{static_cast<int64_t>(axis)},
              {std::from_range, std::views::transform(siblings, part)});
}

auto operand(size_t i) {
  return [i](const Tensor& layer) { return layer->operands[i]; };
}

Tensor stacked_biases(std::span<const Tensor> convs) {
  if (std::ranges::none_of(convs, [](const Tensor& conv) { return bias_of(*conv) != nullptr; }))
    return nullptr;
  return stacked(convs, 0, [](const Tensor& conv) {
    return bias_of(*conv) ? bias_of(*conv) : filled({conv->shape[1]}, 0);
  });
}

std::string window_text(const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr) return "";
  return fmt::format(
      "{}", std::tie(conv->strides, conv->dilations, conv->before, conv->after, conv->groups));
}

std::optional<std::string> same_weights(const EGraph& graph, const ENode& node) {
  if (is_stack(graph, node.children[0])) return std::nullopt;
  std::string key = fmt::format("{} {}", window_text(*node.term),
                                std::span(node.term->operands[0]->shape).subspan(1));
  for (const ClassId child : node.children | std::views::drop(1))
    key += fmt::format(" {}", graph.find(child));
  return key;
}

std::pair<Tensor, size_t> as_one_batch(std::span<const Tensor> siblings) {
  std::vector<Tensor> operands = siblings.front()->operands;
  operands[0] = stacked(siblings, 0, operand(0));
  return {make(siblings.front()->op, std::move(operands)), 0};
}

std::optional<std::string> same_input_any_kernel(const EGraph& graph, const ENode& node) {
  const Conv* conv = node.term->as<Conv>();
  if (conv == nullptr || conv->groups > 1 || element_count(conv->dilations) > 1 ||
      is_stack(graph, node.children[1]))
    return std::nullopt;
  return fmt::format("{} {} {}", graph.find(node.children[0]), conv->strides,
                     spatial(node.term->shape));
}

std::optional<std::string> same_input(const EGraph& graph, const ENode& node) {
  const Conv* conv = node.term->as<Conv>();
  if ((conv != nullptr && conv->groups > 1) || is_stack(graph, node.children[1]))
    return std::nullopt;
  return fmt::format("{} {} {}", graph.find(node.children[0]), window_text(*node.term),
                     std::span(node.term->operands[1]->shape).subspan(2));
}

/// Smaller kernels are framed with zeros, so that all have one size and one padding.
std::pair<Tensor, size_t> with_all_filters(std::span<const Tensor> siblings) {
  const Node& first = *siblings.front();
  if (first.as<MatMul>() != nullptr) {
    return {make(MatMul{}, {first.operands[0], stacked(siblings, 1, operand(1))}),
            first.shape.size() - 1};
  }
  Window window = *first.as<Conv>();
  Shape taps(window.before.size());
  const auto margin = [&](const Tensor& conv, size_t axis) {
    return window.before[axis] - conv->as<Conv>()->before[axis];
  };
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    for (const Tensor& conv : siblings)
      window.before[axis] -= std::min<int64_t>(margin(conv, axis), 0);
    for (const Tensor& conv : siblings)
      taps[axis] = std::max(taps[axis], margin(conv, axis) + conv->operands[1]->shape[axis + 2]);
  }
  const Tensor kernel = stacked(siblings, 0, [&](const Tensor& conv) {
    const Tensor& w = conv->operands[1];
    const Shape shape = chain(Shape{w->shape[0], w->shape[1]}, taps);
    Indices at = coordinates(shape);
    for (size_t axis = 0; axis < taps.size(); ++axis)
      at[axis + 2] = at[axis + 2] - margin(conv, axis);
    return view(w, shape, at);
  });
  return {conv_to_fit(window, first.operands[0], kernel, stacked_biases(siblings),
                      spatial(first.shape)),
          1};
}

std::optional<std::string> same_shapes(const EGraph& graph, const ENode& node) {
  if (node.term->as<Conv>() == nullptr || is_stack(graph, node.children[1]) ||
      is_stack(graph, node.children[0]))
    return std::nullopt;
  return fmt::format("{} {} {}", window_text(*node.term), node.term->operands[0]->shape,
                     node.term->operands[1]->shape);
}

std::pair<Tensor, size_t> as_groups(std::span<const Tensor> convs) {
  Window window = *convs.front()->as<Conv>();
  window.groups *= std::ssize(convs);
  return {conv_to_fit(window, stacked(convs, 1, operand(0)), stacked(convs, 0, operand(1)),
                      stacked_biases(convs), spatial(convs.front()->shape)),
          1};
}

Rule on_siblings(std::string name, Kinship kinship, Merge merge) {
  return {std::move(name), [=](const EGraph& graph) { return find_siblings(graph, kinship); },
          [=](const EGraph& graph, const Match& match) {
            return std::optional(merged(graph, match, merge));
          }};
}

}  // namespace

std::vector<Rule> sibling_rules() {
  return {on_siblings("merge-by-weight", same_weights, as_one_batch),
          on_siblings("merge-by-input", same_input, with_all_filters),
          on_siblings("merge-enlarged", same_input_any_kernel, with_all_filters),
          on_siblings("merge-as-groups", same_shapes, as_groups)};
}

}  // namespace tensormend
