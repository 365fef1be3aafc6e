#include "compiler/ir/expr.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace tensormend::native {
namespace {

constexpr auto kIntrinsics = std::to_array<Intrinsic>({
    {.name = "Abs", .keeps_zero = true},
    {.name = "Add", .arity = 2},
    {.name = "Cos", .cheap = false},
    {.name = "Div", .arity = 2, .cheap = false},
    {.name = "Elu", .arity = 2, .keeps_zero = true, .cheap = false},
    {.name = "Equal", .arity = 2},
    {.name = "Erf", .keeps_zero = true, .cheap = false},
    {.name = "Exp", .cheap = false},
    {.name = "FlushingExp", .cheap = false},
    {.name = "FromInteger", .keeps_zero = true},
    {.name = "HardSwish", .keeps_zero = true},
    {.name = "Larger", .arity = 2},
    {.name = "LeakyRelu", .arity = 2, .keeps_zero = true},
    {.name = "Less", .arity = 2},
    {.name = "LessOrEqual", .arity = 2},
    {.name = "LessProduct", .arity = 3},
    {.name = "Log", .cheap = false},
    {.name = "Max", .arity = 2},
    {.name = "Min", .arity = 2},
    {.name = "Mul", .arity = 2, .keeps_zero = true},
    {.name = "MulAdd", .arity = 3},
    {.name = "Pow", .arity = 2, .cheap = false},
    {.name = "Relu", .keeps_zero = true},
    {.name = "Round", .keeps_zero = true},
    {.name = "RoundToBFloat16", .keeps_zero = true},
    {.name = "RoundToFloat16", .keeps_zero = true},
    {.name = "Sigmoid", .cheap = false},
    {.name = "Sin", .keeps_zero = true, .cheap = false},
    {.name = "Softplus", .cheap = false},
    {.name = "Sqrt", .keeps_zero = true, .cheap = false},
    {.name = "Sub", .arity = 2},
    {.name = "Tanh", .keeps_zero = true, .cheap = false},
    {.name = "Where", .arity = 3},
});

template <class Node, class Visit>
void for_each_access(Node& node, const Visit& visit) {
  if (auto* plain = std::get_if<Load>(&node.op)) visit(plain->access);
  if (auto* lookup = std::get_if<Lookup>(&node.op)) {
    visit(lookup->table);
    visit(lookup->index);
  }
}

bool is_zero_without_its_loads(const ExprNode& node) {
  if (node.as<Load>() != nullptr || node.as<Lookup>() != nullptr) return true;
  const auto* applied = node.as<Call>();
  return applied != nullptr && applied->function->keeps_zero &&
         (node.operands.size() == 1 || node.operands[1]->as<Number>() != nullptr) &&
         is_zero_without_its_loads(*node.operands[0]);
}

}  // namespace

bool Access::mentions(size_t variable) const {
  const auto has_it = [&](const Index& index) { return index.mentions(variable); };
  return std::ranges::any_of(at, has_it) || std::ranges::any_of(where.conditions(), has_it);
}

Access Access::substitute(std::span<const Index> values) const {
  return {buffer, tensormend::substitute(at, values), where.substitute(values), ahead};
}

std::span<const Intrinsic> intrinsics() { return kIntrinsics; }

Expr call(std::string_view function, std::vector<Expr> arguments) {
  const auto* found = std::ranges::find(kIntrinsics, function, &Intrinsic::name);
  if (found == kIntrinsics.end() || found->arity != arguments.size()) {
    throw InternalError("there is no intrinsic {} of {} arguments", function, arguments.size());
  }
  return expr({Call{found}, std::move(arguments)});
}

Expr choose(Mask where, const Expr& then, Expr otherwise) {
  if (where.always()) return then;
  if (where.never()) return otherwise;
  return expr({Choose{std::move(where)}, {then, std::move(otherwise)}});
}

Expr masked(const Expr& value, const Mask& where) {
  if (where.always()) return value;
  const Expr safe = change_accesses(value, [&](Access& access) { access.where.require(where); });
  return is_zero_without_its_loads(*value) ? safe : choose(where, safe, number(0));
}

std::vector<Expr> nodes_of(const Expr& root) {
  std::vector<Expr> order;
  std::unordered_set<Expr> seen;
  const auto visit = [&](this const auto& self, const Expr& node) -> void {
    if (!node || !seen.insert(node).second) return;
    for (const Expr& operand : node->operands) self(operand);
    order.push_back(node);
  };
  visit(root);
  return order;
}

std::vector<Access> accesses_of(const Expr& root) {
  std::vector<Access> accesses;
  std::set<Access> seen;
  for (const Expr& node : nodes_of(root)) {
    for_each_access(*node, [&](const Access& access) {
      if (seen.insert(access).second) accesses.push_back(access);
    });
  }
  return accesses;
}

Expr rewrite(const Expr& root, const std::function<Expr(ExprNode)>& rebuild) {
  std::unordered_map<Expr, Expr> rebuilt;
  for (const Expr& node : nodes_of(root)) {
    ExprNode copy = *node;
    for (Expr& operand : copy.operands) operand = rebuilt.at(operand);
    rebuilt[node] = rebuild(std::move(copy));
  }
  return rebuilt[root];
}

Expr change_accesses(const Expr& root, const std::function<void(Access&)>& change) {
  return rewrite(root, [&](ExprNode node) {
    for_each_access(node, change);
    return expr(std::move(node));
  });
}

Expr substitute(const Expr& root, std::span<const Index> values) {
  return rewrite(root, [&](ExprNode node) {
    if (const auto* choice = node.as<Choose>()) {
      return choose(choice->where.substitute(values), node.operands[0], node.operands[1]);
    }
    if (auto* count = std::get_if<Count>(&node.op)) count->value = count->value.substitute(values);
    if (auto* sum = std::get_if<Combination>(&node.op)) sum->row = sum->row.substitute(values);
    for_each_access(node, [&](Access& access) { access = access.substitute(values); });
    return expr(std::move(node));
  });
}

Expr replace_loads(const Expr& root, size_t buffer,
                   const std::function<Expr(const Access&)>& replacement) {
  std::map<Access, Expr> replaced;
  return rewrite(root, [&](ExprNode node) {
    const auto* read = node.as<Load>();
    if (read == nullptr || read->access.buffer != buffer) return expr(std::move(node));
    Expr& result = replaced[read->access];
    if (!result) result = replacement(read->access);
    return result;
  });
}

}  // namespace tensormend::native
