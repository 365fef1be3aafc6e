#include "mltp/tensor.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "mltp/print.h"

namespace tensormend {
namespace {

template <class T>
void apply_definition(T& op, OperandShapes shapes, Node& node) try {
  if constexpr (requires { op.fill_defaults(shapes); }) op.fill_defaults(shapes);
  const Extents extents = op.result_shape(shapes);
  node.extents = {extents.begin(), extents.end()};
  node.shape = node.extents.typical();
  if (!is_allowed(node.shape)) {
    throw IrError("has the shape {}; a tensor has at most {} axes, and 1 to 2^40 elements",
                  node.shape, kMaxRank);
  }
  if constexpr (requires { op.formula(shapes, node.extents); }) {
    node.formula = op.formula(shapes, node.extents);
  }
  for (Term& term : node.formula) {
    for (const Read& read : term.factors) {
      term.mask.require_inside(read.position, shapes[read.operand]);
    }
  }
} catch (const IrError& error) {
  throw IrError("{} {}", T::kName, error.what());
}

/// Frees a chain of operands in a loop. Destructors would recurse as deep as the program.
void destroy(Node* node) {
  std::vector<Tensor> pending = std::move(std::unique_ptr<Node>(node)->operands);
  while (!pending.empty()) {
    const Tensor next = std::move(pending.back());
    pending.pop_back();
    if (next.use_count() == 1) {
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    }
  }
}

double degree_of(const Node& node) {
  double degree = node.variable() != nullptr ? 1 : 0;
  for (const Term& term : node.formula) {
    double product = 0;
    for (const Read& read : term.factors) product += node.operands[read.operand]->degree;
    degree = std::max(degree, product);
  }
  return degree;
}

}  // namespace

Tensor make(Op op, std::vector<Tensor> operands) {
  Node node{.op = std::move(op), .operands = std::move(operands)};
  std::vector<Extents> shapes;
  for (const Tensor& operand : node.operands) shapes.push_back(operand->extents);
  std::visit([&](auto& concrete) { apply_definition(concrete, shapes, node); }, node.op);

  node.op_digest = Digest::of(operator_text(node, {}));
  if (const Input* variable = node.variable()) {
    node.op_digest = node.op_digest.then(Digest::of(variable->name));
  }
  const auto* view = node.as<View>();
  node.dynamic = node.extents.dynamic() ||
                 (view != nullptr &&
                  std::ranges::any_of(chain(view->at, view->where.conditions()), &Index::dynamic));
  // The text does not tell the symbols' typical and least values.
  for (const Index& extent : node.dynamic ? node.extents : Extents()) {
    node.op_digest = node.op_digest.then({.low = static_cast<uint64_t>(extent.typical())})
                         .then({.low = static_cast<uint64_t>(extent.range().min)});
  }
  node.digest = node.op_digest;
  node.constant = node.as<Input>() == nullptr && node.as<Opaque>() == nullptr && !node.dynamic;
  node.linear = node.as<Pointwise>() == nullptr && node.as<Opaque>() == nullptr;
  for (const Tensor& operand : node.operands) {
    node.digest = node.digest.then(operand->digest);
    node.constant = node.constant && operand->constant;
    node.dynamic |= operand->dynamic;
    node.linear = node.linear && operand->linear;
  }
  node.degree = degree_of(node);
  return {new Node(std::move(node)), destroy};
}

std::vector<Tensor> post_order(std::span<const Tensor> roots,
                               const std::function<bool(const Node&)>& enter) {
  std::vector<Tensor> order;
  std::unordered_set<Digest> seen;
  std::vector<std::pair<Tensor, size_t>> stack;  // a node, and its next operand
  const auto push = [&](const Tensor& tensor) {
    if (!seen.insert(tensor->digest).second) return;
    stack.emplace_back(tensor, !enter || enter(*tensor) ? 0 : tensor->operands.size());
  };
  for (const Tensor& root : roots) {
    push(root);
    while (!stack.empty()) {
      auto& [tensor, next] = stack.back();
      if (next < tensor->operands.size()) {
        push(tensor->operands[next++]);
      } else {
        order.push_back(std::move(tensor));
        stack.pop_back();
      }
    }
  }
  return order;
}

std::vector<Tensor> varying_nodes(const Tensor& root) {
  std::vector<Tensor> nodes = post_order({&root, 1}, [](const Node& n) { return !n.constant; });
  std::erase_if(nodes, [](const Tensor& node) { return node->constant; });
  return nodes;
}

std::vector<Tensor> variables_of(const Tensor& root) {
  std::vector<Tensor> nodes = post_order(root);
  std::erase_if(nodes, [](const Tensor& node) { return node->variable() == nullptr; });
  return nodes;
}

Tensor rewrite(const Tensor& root,
               const std::function<Tensor(const Tensor&, std::vector<Tensor>)>& rebuild) {
  std::unordered_map<Digest, Tensor> rebuilt;
  for (const Tensor& node : post_order(root)) {
    std::vector<Tensor> operands;
    for (const Tensor& operand : node->operands) operands.push_back(rebuilt.at(operand->digest));
    rebuilt.emplace(node->digest, rebuild(node, std::move(operands)));
  }
  return rebuilt.at(root->digest);
}

Tensor replace_variables(const Tensor& root,
                         const std::function<Tensor(const Tensor&)>& replacement) {
  return rewrite(root, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (node->variable() != nullptr) {
      const Tensor replaced = replacement(node);
      return replaced ? replaced : node;
    }
    return operands == node->operands ? node : make(node->op, std::move(operands));
  });
}

}  // namespace tensormend
