#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/scanner.h"
#include "optimizer/rules/expression.h"

namespace tensormend {

/// What the names of one rule stand for.
class RuleScope {
 public:
  enum class Role : uint8_t { Tensor, Number, List, Function };

  explicit RuleScope(Scanner& scanner) : scanner_(scanner) {}

  /// Reads a name, and gives it `role`. It is a mistake if it has another.
  std::string read(Role role);
  void give(const std::string& name, Role role, size_t offset);
  [[nodiscard]] bool has(const std::string& name, Role role) const;
  /// Where the name first occurs.
  [[nodiscard]] size_t offset_of(const std::string& name) const { return names_.at(name).offset; }

 private:
  struct Entry {
    Role role;
    size_t offset;
  };
  Scanner& scanner_;
  std::map<std::string, Entry> names_;
};

/// Reads the numbers and conditions of a rule.
class ExpressionParser {
 public:
  /// The coordinates of a view with `rank` axes may occur.
  ExpressionParser(Scanner& scanner, RuleScope& scope, size_t rank = 0)
      : scanner_(scanner), scope_(scope), rank_(rank) {}

  Expr number();
  /// Comparisons, joined by `or`.
  Expr condition();
  /// A condition, or one of the words that only a guard may use.
  Expr guard();
  /// In square brackets.
  Exprs list(Expr (ExpressionParser::*item)());

 private:
  Expr comparison();
  Expr product();
  Expr primary();
  Expr named(const std::string& name, size_t start);
  Expr tensor();
  Expr closed(Expr value, std::string_view sign = ")");
  [[nodiscard]] bool moves(const Expr& expr) const;

  Scanner& scanner_;
  RuleScope& scope_;
  size_t rank_;
  int depth_ = 0;
};

}  // namespace tensormend
