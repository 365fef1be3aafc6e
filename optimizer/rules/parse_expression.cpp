#include "optimizer/rules/parse_expression.h"

#include <algorithm>
#include <array>
#include <utility>

#include "optimizer/rules/text_rule.h"

namespace tensormend {
namespace {

using Role = RuleScope::Role;

bool is_coordinate(std::string_view name) {
  return name.size() > 1 && name[0] == 'i' &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

}  // namespace

std::string RuleScope::read(Role role) {
  const size_t start = scanner_.offset();
  std::string name = scanner_.word();
  give(name, role, start);
  return name;
}

void RuleScope::give(const std::string& name, Role role, size_t offset) {
  constexpr std::array kRoles{"a tensor", "a number", "a list", "a function"};
  constexpr std::array kReserved{"if", "or", "rule", "input", "weight"};
  if (is_coordinate(name) || std::ranges::contains(kReserved, name)) {
    scanner_.fail_at(offset, fmt::format("expected {}, and {} is a reserved word",
                                         kRoles[std::to_underlying(role)], name));
  }
  const Role known = names_.try_emplace(name, Entry{role, offset}).first->second.role;
  if (known == role) return;
  scanner_.fail_at(offset, fmt::format("{} is {}, not {}", name, kRoles[std::to_underlying(known)],
                                       kRoles[std::to_underlying(role)]));
}

bool RuleScope::has(const std::string& name, Role role) const {
  return names_.contains(name) && names_.at(name).role == role;
}

Exprs ExpressionParser::list(Expr (ExpressionParser::*item)()) {
  scanner_.expect("[");
  Exprs items;
  if (scanner_.accept("]")) return items;
  for (bool more = true; more; more = scanner_.accept(",")) items.push_back((this->*item)());
  scanner_.expect("]");
  return items;
}

Expr ExpressionParser::guard() {
  for (const char* word : {query::kNoGroups, query::kNoBroadcasting}) {
    if (scanner_.accept_word(word)) return Expr::query(word);
  }
  return condition();
}

Expr ExpressionParser::condition() {
  Expr value = comparison();
  while (scanner_.accept_word("or")) value = value || comparison();
  return value;
}

Expr ExpressionParser::comparison() {
  if (scanner_.accept_word(query::kSameShape)) {
    scanner_.expect("(");
    const Expr first = closed(tensor(), ",");
    return closed(Expr::query(query::kSameShape, {first, tensor()}));
  }
  const Expr left = number();
  if (scanner_.accept("==")) return equal(left, number());
  if (scanner_.accept("!=")) return !equal(left, number());
  if (scanner_.accept("<=")) return left <= number();
  if (scanner_.accept(">=")) return number() <= left;
  if (scanner_.accept("<")) return left < number();
  if (scanner_.accept(">")) return number() < left;
  scanner_.fail(left.kind() == Expr::Kind::Symbol
                    ? fmt::format("expected one of < <= == != >= >, as {} is none of {}, {} and {}",
                                  left.name(), query::kNoGroups, query::kNoBroadcasting,
                                  query::kSameShape)
                    : "expected one of < <= == != >= >");
}

Expr ExpressionParser::number() {
  if (++depth_ > kMaxRuleNesting) {
    scanner_.fail(fmt::format("this is nested more than {} deep", kMaxRuleNesting));
  }
  Expr value = scanner_.accept("-") ? 0 - product() : product();
  while (true) {
    if (scanner_.accept("+")) {
      value = value + product();
    } else if (scanner_.accept("-")) {
      value = value - product();
    } else {
      --depth_;
      return value;
    }
  }
}

Expr ExpressionParser::product() {
  Expr value = primary();
  while (true) {
    const size_t start = scanner_.offset();
    const Expr::Kind kind = scanner_.accept("*")   ? Expr::Kind::Product
                            : scanner_.accept("/") ? Expr::Kind::Quotient
                            : scanner_.accept("%") ? Expr::Kind::Remainder
                                                   : Expr::Kind::Constant;
    if (kind == Expr::Kind::Constant) return value;
    const Expr other = primary();
    if (moves(other) && (kind != Expr::Kind::Product || moves(value))) {
      scanner_.fail_at(start, "a coordinate cannot divide, or multiply another");
    }
    value = Expr::of(kind, {value, other});
  }
}

Expr ExpressionParser::primary() {
  if (scanner_.at_digit()) return scanner_.integer();
  if (scanner_.accept("(")) {
    const Expr inner = number();
    if (std::ranges::any_of(std::array{"<", ">", "==", "!="},
                            [&](const char* sign) { return scanner_.at(sign); })) {
      scanner_.fail("a condition takes no parentheses; 'or' binds more tightly than 'and'");
    }
    return closed(inner);
  }
  const size_t start = scanner_.offset();
  const std::string name = scanner_.word();
  if (name == query::kRank && scanner_.accept("(")) return closed(rank_of(tensor().name()));
  if ((name != "min" && name != "max") || !scanner_.accept("(")) return named(name, start);
  const Expr first = closed(number(), ",");
  return closed(
      Expr::of(name == "min" ? Expr::Kind::Minimum : Expr::Kind::Maximum, {first, number()}));
}

Expr ExpressionParser::named(const std::string& name, size_t start) {
  if (scanner_.accept("[")) {
    if (!scope_.has(name, Role::Tensor) && !scope_.has(name, Role::List)) {
      scanner_.fail_at(start, fmt::format("no tensor or list called {} comes before this", name));
    }
    return closed(element_of(name, number()), "]");
  }
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (name == coordinate(axis).name()) return coordinate(axis);
  }
  if (is_coordinate(name)) scanner_.fail_at(start, fmt::format("{} is no coordinate here", name));
  scope_.give(name, Role::Number, start);
  return Expr::symbol(name);
}

Expr ExpressionParser::tensor() {
  const size_t start = scanner_.offset();
  const std::string name = scanner_.word();
  if (!scope_.has(name, Role::Tensor)) {
    scanner_.fail_at(start, fmt::format("no tensor called {} comes before this", name));
  }
  return Expr::symbol(name);
}

Expr ExpressionParser::closed(Expr value, std::string_view sign) {
  scanner_.expect(sign);
  return value;
}

bool ExpressionParser::moves(const Expr& expr) const {
  return rank_ > 0 && std::ranges::any_of(symbols_of(expr), is_coordinate);
}

}  // namespace tensormend
