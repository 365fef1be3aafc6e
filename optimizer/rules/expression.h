#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/digest.h"

namespace tensormend {

/// An integer expression over named symbols, such as the extents of a rule's variables. A condition
/// is one whose value is 0 or 1. Constants are folded as it is built.
///
/// An Index has a canonical form because all its ranges are known. This has none, and leaves the
/// reasoning to Z3.
class Expr {
 public:
  enum class Kind : uint8_t {
    Constant,
    Symbol,
    Query,  ///< About a rule's tensors, such as `rank(x)`. Elaboration answers it.
    Sum,
    Difference,
    Product,
    Quotient,   ///< Rounds down. The divisor is positive.
    Remainder,  ///< Never negative.
    Minimum,
    Maximum,
    Choice,  ///< A condition, the value where it holds, and the value elsewhere.
    Equal,
    AtMost,
    And,
    Or,
    Not,
  };

  Expr(int64_t constant = 0);
  static Expr symbol(std::string name);
  static Expr query(std::string name, std::vector<Expr> operands = {});
  /// Throws IrError on overflow, a divisor that is not positive, and nesting too deep to walk.
  static Expr of(Kind kind, std::vector<Expr> operands);

  [[nodiscard]] Kind kind() const { return data_->kind; }
  [[nodiscard]] bool is_constant() const { return kind() == Kind::Constant; }
  [[nodiscard]] bool is(int64_t value) const { return is_constant() && data_->number == value; }
  /// Throws IrError unless it is constant.
  [[nodiscard]] int64_t number() const;
  [[nodiscard]] const std::string& name() const { return data_->name; }
  [[nodiscard]] const std::vector<Expr>& operands() const { return data_->operands; }
  [[nodiscard]] const Digest& digest() const { return data_->digest; }

 private:
  struct Data {
    Kind kind;
    int64_t number = 0;
    std::string name;
    std::vector<Expr> operands;
    Digest digest;
    int depth = 0;
  };
  explicit Expr(Data data);

  std::shared_ptr<const Data> data_;
};

using Exprs = std::vector<Expr>;
/// What some symbols stand for.
using Substitution = std::map<std::string, Expr>;

inline Expr operator+(const Expr& a, const Expr& b) { return Expr::of(Expr::Kind::Sum, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) {
  return Expr::of(Expr::Kind::Difference, {a, b});
}
inline Expr operator*(const Expr& a, const Expr& b) {
  return Expr::of(Expr::Kind::Product, {a, b});
}
inline Expr operator/(const Expr& a, const Expr& b) {
  return Expr::of(Expr::Kind::Quotient, {a, b});
}
inline Expr operator%(const Expr& a, const Expr& b) {
  return Expr::of(Expr::Kind::Remainder, {a, b});
}
inline Expr operator<=(const Expr& a, const Expr& b) {
  return Expr::of(Expr::Kind::AtMost, {a, b});
}
inline Expr operator<(const Expr& a, const Expr& b) { return a + 1 <= b; }
inline Expr operator&&(const Expr& a, const Expr& b) { return Expr::of(Expr::Kind::And, {a, b}); }
inline Expr operator||(const Expr& a, const Expr& b) { return Expr::of(Expr::Kind::Or, {a, b}); }
inline Expr operator!(const Expr& a) { return Expr::of(Expr::Kind::Not, {a}); }
inline Expr equal(const Expr& a, const Expr& b) { return Expr::of(Expr::Kind::Equal, {a, b}); }
inline Expr choice(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return Expr::of(Expr::Kind::Choice, {condition, then, otherwise});
}
inline Expr magnitude(const Expr& a) { return Expr::of(Expr::Kind::Maximum, {a, 0 - a}); }

Expr all_of(std::span<const Expr> conditions);
Expr any_of(std::span<const Expr> conditions);
Expr sum_of(std::span<const Expr> terms);
/// False for lists of different lengths.
Expr all_equal(std::span<const Expr> a, std::span<const Expr> b);
Expr inside(std::span<const Expr> position, std::span<const Expr> shape);

/// Computes a T for each distinct part, operands first: `step(part, results of its operands)`.
template <class T>
T fold(const Expr& expr, std::unordered_map<Digest, T>& known, const auto& step) {
  if (const auto found = known.find(expr.digest()); found != known.end()) return found->second;
  std::vector<T> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(fold(operand, known, step));
  return known.emplace(expr.digest(), step(expr, std::move(operands))).first->second;
}

/// `expr` on other operands.
Expr with_operands(const Expr& expr, Exprs operands);
/// Replaces parts, which are known by their digests.
Expr replace(const Expr& expr, std::unordered_map<Digest, Expr> parts);
Expr substitute(const Expr& expr, const Substitution& values);
Exprs substitute(std::span<const Expr> exprs, const Substitution& values);

/// Each distinct part, operands first.
Exprs parts_of(std::span<const Expr> exprs);
std::set<std::string> symbols_of(std::span<const Expr> exprs);
inline std::set<std::string> symbols_of(const Expr& expr) { return symbols_of({&expr, 1}); }

/// The only value of `symbol` for which `expr` can equal `target`, if it occurs once, under sums
/// and constant factors. Whether they are then equal remains to be checked.
std::optional<Expr> solve_for(const std::string& symbol, const Expr& expr, const Expr& target);

}  // namespace tensormend
