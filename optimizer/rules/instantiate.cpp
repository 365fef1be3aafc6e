#include <utility>

#include "base/overloaded.h"
#include "optimizer/rules/symbolic.h"

namespace tensormend {
namespace {

using Kind = Expr::Kind;

/// An expression whose only symbols are coordinates. A condition becomes an index that is negative
/// where it fails.
Index to_index(const Expr& expr, const Shape& shape) {
  std::unordered_map<Digest, Index> known;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    known[coordinate(axis).digest()] = Index::variable(axis, shape[axis]);
  }
  return fold(expr, known, [](const Expr& part, const Indices& of) -> Index {
    switch (part.kind()) {
      case Kind::Sum:
        return of[0] + of[1];
      case Kind::Difference:
        return of[0] - of[1];
      case Kind::Product:
        return part.operands()[0].is_constant() ? of[1] * part.operands()[0].number()
                                                : of[0] * part.operands()[1].number();
      case Kind::Quotient:
        return of[0] / part.operands()[1].number();
      case Kind::Remainder:
        return of[0] % part.operands()[1].number();
      case Kind::Minimum:
      case Kind::And:
        return minimum(of[0], of[1]);
      case Kind::Maximum:
      case Kind::Or:
        return maximum(of[0], of[1]);
      case Kind::Equal:
        return minimum(of[0] - of[1], of[1] - of[0]);
      case Kind::AtMost:
        return of[1] - of[0];
      case Kind::Not:
        return -1 - of[0];
      default:
        return part.number();
    }
  });
}

void require(Mask& mask, const Expr& condition, const Shape& shape) {
  const Exprs& operands = condition.operands();
  if (condition.is_constant()) {
    mask.require(condition.number() - 1);
  } else if (condition.kind() == Kind::Equal) {
    mask.require_equal(to_index(operands[0], shape), to_index(operands[1], shape));
  } else {
    mask.require(to_index(condition, shape));
  }
}

Op concrete_operator(const SymbolicNode& node, const Substitution& values) {
  const auto given = [&](std::string_view name) {
    const auto found = node.attributes.find(name);
    return found == node.attributes.end() ? Exprs{} : substitute(found->second, values);
  };
  const Shape shape = each(substitute(node.shape, values), &Expr::number);
  if (!is_allowed(shape)) throw IrError("a tensor cannot have the shape {}", shape);
  const Overloaded fill{
      [&](std::string_view name, int64_t& number) { number = given(name).front().number(); },
      [&](std::string_view name, Shape& list) { list = each(given(name), &Expr::number); },
      [&](std::string_view name, Indices& at) {
        for (const Expr& index : given(name)) at.push_back(to_index(index, shape));
      },
      [&](std::string_view name, Mask& mask) {
        for (const Expr& condition : given(name)) require(mask, condition, shape);
      },
      [](std::string_view /*name*/, auto& /*already concrete*/) {}};
  Op result = node.op;
  std::visit(
      [&](auto& op) {
        if constexpr (requires { op.shape; }) op.shape = shape;
        if constexpr (requires { op.attributes(fill); }) op.attributes(fill);
      },
      result);
  return result;
}

}  // namespace

std::vector<Tensor> instantiate(std::span<const SymbolicTensor> programs,
                                const Substitution& values) {
  std::unordered_map<Digest, Tensor> built;
  const auto build = [&](this const auto& self, const SymbolicTensor& node) -> Tensor {
    if (const auto found = built.find(node->digest); found != built.end()) return found->second;
    std::vector<Tensor> operands;
    for (const SymbolicTensor& operand : node->operands) operands.push_back(self(operand));
    return built[node->digest] = make(concrete_operator(*node, values), std::move(operands));
  };
  std::vector<Tensor> results;
  for (const SymbolicTensor& program : programs) results.push_back(build(program));
  return results;
}

}  // namespace tensormend
