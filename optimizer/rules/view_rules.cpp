#include <algorithm>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "mltp/invert.h"
#include "optimizer/rules/rules.h"

namespace tensormend {
namespace {

/// view(view(x)) = view(x), or x itself where the two cancel.
Tensor compose_views(const Tensor& pair) {
  if (pair->as<View>() == nullptr || pair->operands[0]->as<View>() == nullptr) return nullptr;
  return make_composed(pair->op, pair->operands);
}

/// f(view(x)) = view(f(x)), which lets that view meet the next one. Where the view gives zeros, the
/// function must keep them.
Tensor view_after_pointwise(const Tensor& pair) {
  const Node& inner = *pair->operands[0];
  const auto* function = pair->as<Pointwise>();
  if (function == nullptr || inner.as<View>() == nullptr) return nullptr;
  if (!inner.formula.front().mask.always() && !function->keeps_zero()) return nullptr;
  return make(inner.op, {make(*function, inner.operands)});
}

bool is_unary(const ENode& node) {
  return !node.sealed && node.children.size() == 1 && node.term->as<Opaque>() == nullptr;
}

std::vector<Match> find_pairs(const EGraph& graph) {
  std::vector<Match> matches;
  for (NodeId outer = 0; outer < graph.size(); ++outer) {
    if (!is_unary(graph.node(outer))) continue;
    for (const NodeId inner : graph.members(graph.node(outer).children.front())) {
      if (is_unary(graph.node(inner))) matches.push_back({outer, inner});
    }
  }
  return matches;
}

/// `equal_to` gets `outer(inner(x))`, and returns null if it does not apply.
Rule on_pairs(std::string name, Tensor (*equal_to)(const Tensor& pair)) {
  const auto apply = [=](const EGraph& graph, const Match& match) -> std::optional<Equation> {
    const ENode& inner = graph.node(match[1]);
    const Tensor x = input("x", graph.node(inner.children.front()).term->shape);
    const Tensor pair = make(graph.node(match[0]).term->op, {make(inner.term->op, {x})});
    const Tensor equal = equal_to(pair);
    if (!equal) return std::nullopt;
    return Equation{{match[0]}, {pair}, {equal}, {{"x", inner.children.front()}}};
  };
  return {std::move(name), find_pairs, apply};
}

const Shape& shape_of(const EGraph& graph, ClassId id) { return graph.node(id).term->shape; }

std::vector<NodeId> views_in(const EGraph& graph, ClassId id) {
  std::vector views(std::from_range, graph.members(id));
  std::erase_if(views, [&](NodeId member) {
    return !is_unary(graph.node(member)) || graph.node(member).term->as<View>() == nullptr;
  });
  return views;
}

/// If each view that has passed one sum could claim the next, a long stream would come in every
/// layout.
bool sets_layout(const EGraph& graph, NodeId view) {
  const ENode& source = graph.node(graph.node(view).children[0]);
  return source.sealed ||
         (source.term->as<Add>() == nullptr && source.term->as<Pointwise>() == nullptr);
}

/// A sum or product, and a view for one operand. A third e-node is the same view for the other.
std::vector<Match> find_elementwise(const EGraph& graph) {
  std::vector<Match> matches;
  for (NodeId outer = 0; outer < graph.size(); ++outer) {
    const ENode& node = graph.node(outer);
    if (node.sealed || node.children.size() != 2 ||
        (node.term->as<Add>() == nullptr && node.term->as<Mul>() == nullptr))
      continue;
    const std::vector<NodeId> seconds = views_in(graph, node.children[1]);
    for (const NodeId second : seconds) {
      if (sets_layout(graph, second)) matches.push_back({outer, second});
    }
    for (const NodeId first : views_in(graph, node.children[0])) {
      if (sets_layout(graph, first)) matches.push_back({outer, first});
      const ENode& a = graph.node(first);
      for (const NodeId second : seconds) {
        const ENode& b = graph.node(second);
        if (a.term->op_digest == b.term->op_digest &&
            shape_of(graph, a.children[0]) == shape_of(graph, b.children[0])) {
          matches.push_back({outer, first, second});
        }
      }
    }
  }
  return matches;
}

/// view(a) + b = view(a + b'), where b' is b in the layout of a. A residual stream can then stay in
/// the layout of the layers that add to it.
std::optional<Equation> view_after_elementwise(const EGraph& graph, const Match& match) {
  constexpr double kMostWaste = 1.7;
  const ENode& outer = graph.node(match[0]);
  const ENode& inner = graph.node(match[1]);
  const Tensor a = input("a", shape_of(graph, inner.children[0]));
  const Tensor viewed = make(inner.term->op, {a});
  if (viewed->shape != outer.term->shape) return std::nullopt;
  ClassId other = outer.children[graph.find(match[1]) == graph.find(outer.children[0]) ? 1 : 0];
  if (match.size() == 3) other = graph.node(match[2]).children[0];
  const Tensor b = input("b", shape_of(graph, other));
  const double waste = static_cast<double>(element_count(a->shape)) /
                       static_cast<double>(element_count(viewed->shape));
  Tensor moved = b;
  if (match.size() == 2 && !b->shape.empty()) {
    moved = b->shape == viewed->shape && waste >= 1 && waste <= kMostWaste ? invert(*viewed, b)
                                                                           : nullptr;
  }
  if (!moved) return std::nullopt;
  return Equation{
      {match[0]},
      {make(outer.term->op, {viewed, match.size() == 3 ? make(inner.term->op, {b}) : b})},
      {make(inner.term->op, {make(outer.term->op, {a, moved})})},
      {{"a", inner.children[0]}, {"b", other}}};
}

/// A concat of channels, and a view in one of its parts that reads them from a last axis.
std::vector<Match> find_concats(const EGraph& graph) {
  std::vector<Match> matches;
  for (NodeId outer = 0; outer < graph.size(); ++outer) {
    const ENode& node = graph.node(outer);
    const auto* concat = node.term->as<Concat>();
    if (node.sealed || concat == nullptr || concat->axis != 1 || node.term->shape.size() < 3)
      continue;
    for (const ClassId child : node.children) {
      for (const NodeId inner : views_in(graph, child)) {
        const Indices& at = graph.node(inner).term->as<View>()->at;
        if (!at.empty() && at.back().variables() == 1U << 1) matches.push_back({outer, inner});
      }
    }
  }
  return matches;
}

/// The same concat with its channels last, between views that can meet those of its neighbours.
std::optional<Equation> view_after_concat(const EGraph& graph, const Match& match) {
  const ENode& outer = graph.node(match[0]);
  const auto last = std::ssize(outer.term->shape) - 1;
  Shape order(std::from_range, std::views::iota(int64_t{0}, last + 1));
  Shape back = order;
  std::ranges::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::ranges::rotate(back.begin() + 1, back.end() - 1, back.end());
  Equation equation{.roots = {match[0]}};
  std::vector<Tensor> parts;
  std::vector<Tensor> moved;
  for (const ClassId child : outer.children) {
    const std::string name = fmt::format("x{}", parts.size());
    equation.leaves[name] = child;
    moved.push_back(transpose(parts.emplace_back(input(name, shape_of(graph, child))), order));
  }
  equation.left = {make(outer.term->op, parts)};
  equation.right = {transpose(make(Concat{last}, moved), back)};
  return equation;
}

}  // namespace

std::vector<Rule> view_rules() {
  return {on_pairs("compose-views", compose_views),
          on_pairs("view-after-pointwise", view_after_pointwise),
          {"view-after-elementwise", find_elementwise, view_after_elementwise},
          {"view-after-concat", find_concats, view_after_concat}};
}

}  // namespace tensormend
