#include "optimizer/rules/expression.h"

#include <algorithm>
#include <utility>

#include "base/integer.h"

namespace tensormend {
namespace {

using Kind = Expr::Kind;

/// `fold` recurses.
constexpr int kMaxDepth = 1000;

int64_t compute(Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Kind::Sum:
      return checked_add(a, b);
    case Kind::Difference:
      return checked_add(a, -b);
    case Kind::Product:
      return checked_mul(a, b);
    case Kind::Quotient:
      return floor_div(a, b);
    case Kind::Remainder:
      return floor_mod(a, b);
    case Kind::Minimum:
    case Kind::And:
      return std::min(a, b);
    case Kind::Maximum:
    case Kind::Or:
      return std::max(a, b);
    case Kind::Equal:
      return a == b ? 1 : 0;
    case Kind::AtMost:
      return a <= b ? 1 : 0;
    case Kind::Not:
      return 1 - a;
    default:
      throw InternalError("this kind of expression has no arithmetic");
  }
}

/// What an operation gives whatever its symbols are, or the operand that it hands on.
std::optional<Expr> shortcut(Kind kind, const Expr& a, const Expr& b) {
  const bool same = a.digest() == b.digest();
  switch (kind) {
    case Kind::Sum:
      if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
      break;
    case Kind::Difference:
      if (same || b.is(0)) return same ? 0 : a;
      break;
    case Kind::Product:
    case Kind::And:
      if (a.is(0) || b.is(0)) return 0;
      if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
      break;
    case Kind::Or:
      if (a.is(1) || b.is(1)) return 1;
      if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
      break;
    case Kind::Quotient:
    case Kind::Remainder:
      if (b.is_constant() && b.number() < 1) throw IrError("a divisor must be positive");
      if (b.is(1)) return kind == Kind::Quotient ? a : 0;
      break;
    case Kind::Equal:
    case Kind::AtMost:
      if (same) return 1;
      break;
    default:
      break;
  }
  return std::nullopt;
}

/// A balanced tree, so that a long list does not nest deeply.
Expr joined(Kind kind, std::span<const Expr> items, int64_t if_empty) {
  if (items.size() < 2) return items.empty() ? if_empty : items.front();
  const size_t half = items.size() / 2;
  return Expr::of(kind, {joined(kind, items.first(half), if_empty),
                         joined(kind, items.subspan(half), if_empty)});
}

}  // namespace

Expr::Expr(Data data) {
  data.digest = Digest{.high = std::to_underlying(data.kind),
                       .low = scramble(static_cast<uint64_t>(data.number))};
  if (!data.name.empty()) data.digest = data.digest.then(Digest::of(data.name));
  for (const Expr& operand : data.operands) {
    data.digest = data.digest.then(operand.digest());
    data.depth = std::max(data.depth, operand.data_->depth + 1);
  }
  if (data.depth > kMaxDepth) throw IrError("an expression is nested too deeply");
  data_ = std::make_shared<const Data>(std::move(data));
}

Expr::Expr(int64_t constant) : Expr(Data{.kind = Kind::Constant, .number = constant}) {}

Expr Expr::symbol(std::string name) {
  return Expr(Data{.kind = Kind::Symbol, .name = std::move(name)});
}

Expr Expr::query(std::string name, Exprs operands) {
  return Expr(Data{.kind = Kind::Query, .name = std::move(name), .operands = std::move(operands)});
}

Expr Expr::of(Kind kind, Exprs operands) {
  const Expr& first = operands.front();
  const Expr& last = operands.back();
  if (kind == Kind::Choice) {
    if (first.is(0) || operands[1].digest() == last.digest()) return last;
    if (first.is(1)) return operands[1];
  } else if (const std::optional<Expr> simpler = shortcut(kind, first, last)) {
    return *simpler;
  } else if (first.is_constant() && last.is_constant()) {
    return compute(kind, first.number(), last.number());
  }
  return Expr(Data{.kind = kind, .operands = std::move(operands)});
}

int64_t Expr::number() const {
  if (!is_constant()) throw IrError("a constant is needed");
  return data_->number;
}

Expr all_of(std::span<const Expr> conditions) { return joined(Kind::And, conditions, 1); }
Expr any_of(std::span<const Expr> conditions) { return joined(Kind::Or, conditions, 0); }
Expr sum_of(std::span<const Expr> terms) { return joined(Kind::Sum, terms, 0); }

Expr all_equal(std::span<const Expr> a, std::span<const Expr> b) {
  if (a.size() != b.size()) return 0;
  Exprs conditions;
  for (size_t i = 0; i < a.size(); ++i) conditions.push_back(equal(a[i], b[i]));
  return all_of(conditions);
}

Expr inside(std::span<const Expr> position, std::span<const Expr> shape) {
  Exprs conditions;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    conditions.push_back(0 <= position[axis] && position[axis] < shape[axis]);
  }
  return all_of(conditions);
}

Expr with_operands(const Expr& expr, Exprs operands) {
  if (std::ranges::equal(operands, expr.operands(), {}, &Expr::digest, &Expr::digest)) return expr;
  return expr.kind() == Kind::Query ? Expr::query(expr.name(), std::move(operands))
                                    : Expr::of(expr.kind(), std::move(operands));
}

Expr replace(const Expr& expr, std::unordered_map<Digest, Expr> parts) {
  return fold(expr, parts, with_operands);
}

Exprs substitute(std::span<const Expr> exprs, const Substitution& values) {
  std::unordered_map<Digest, Expr> known;
  const auto step = [&](const Expr& part, Exprs operands) {
    const auto value = part.kind() == Kind::Symbol ? values.find(part.name()) : values.end();
    return value != values.end() ? value->second : with_operands(part, std::move(operands));
  };
  Exprs results;
  for (const Expr& expr : exprs) results.push_back(fold(expr, known, step));
  return results;
}

Expr substitute(const Expr& expr, const Substitution& values) {
  return substitute({&expr, 1}, values).front();
}

Exprs parts_of(std::span<const Expr> exprs) {
  Exprs parts;
  std::unordered_map<Digest, char> seen;
  for (const Expr& expr : exprs) {
    fold(expr, seen, [&](const Expr& part, const auto& /*operands*/) {
      parts.push_back(part);
      return char{};
    });
  }
  return parts;
}

std::set<std::string> symbols_of(std::span<const Expr> exprs) {
  std::set<std::string> names;
  for (const Expr& part : parts_of(exprs)) {
    if (part.kind() == Kind::Symbol) names.insert(part.name());
  }
  return names;
}

std::optional<Expr> solve_for(const std::string& symbol, const Expr& expr, const Expr& target) {
  if (expr.kind() == Kind::Symbol && expr.name() == symbol) return target;
  if (expr.operands().size() != 2) return std::nullopt;
  const bool in_first = symbols_of(expr.operands()[0]).contains(symbol);
  if (in_first == symbols_of(expr.operands()[1]).contains(symbol)) return std::nullopt;
  const Expr& inner = expr.operands()[in_first ? 0 : 1];
  const Expr& other = expr.operands()[in_first ? 1 : 0];
  if (expr.kind() == Kind::Sum) return solve_for(symbol, inner, target - other);
  if (expr.kind() == Kind::Difference) {
    return solve_for(symbol, inner, in_first ? target + other : other - target);
  }
  if (expr.kind() != Kind::Product || !other.is_constant()) return std::nullopt;
  return solve_for(symbol, inner, other.number() > 0 ? target / other : (0 - target) / (0 - other));
}

}  // namespace tensormend
