#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "optimizer/rules/symbolic.h"

namespace tensormend {

/// One tensor of a rule, as it was written.
struct Pattern {
  std::string name;  ///< By which expressions refer to it.
  /// A view without the attribute "at" is a slice, by "axis", "start" and "count".
  Op op;
  std::vector<size_t> operands;
  std::optional<Exprs> shape;  ///< A variable without one has any rank.
  SymbolicAttributes attributes;
  /// The attributes that are given by a name which stands for a whole list, or for a function.
  std::map<std::string, std::string> wildcards;

  [[nodiscard]] bool is_variable() const {
    return std::holds_alternative<Input>(op) || std::holds_alternative<Weight>(op);
  }
};

/// A claim that, wherever the guards hold and both sides are well-formed, each result on the left
/// has the shape and the values of its partner on the right. docs/rules.md gives the language.
struct TextRule {
  std::string name;
  std::string file;
  size_t line = 0;
  Digest source;                  ///< Of the file, if it was read from one.
  std::vector<Pattern> patterns;  ///< Operands first.
  std::vector<size_t> left;
  std::vector<size_t> right;
  Exprs guards;

  /// For each pattern, whether it is one of `results` or beneath them.
  [[nodiscard]] std::vector<bool> beneath(const std::vector<size_t>& results) const {
    std::vector<bool> used(patterns.size());
    for (const size_t result : results) used[result] = true;
    for (size_t i = patterns.size(); i-- > 0;) {
      for (const size_t operand : patterns[i].operands) used[operand] = used[operand] || used[i];
    }
    return used;
  }
};

/// The queries of a rule's expressions. Their tensors and lists are given as symbols.
namespace query {
inline constexpr const char* kElement = "element";  ///< x[1]
inline constexpr const char* kRank = "rank";
inline constexpr const char* kSameShape = "same_shape";
inline constexpr const char* kNoGroups = "no_groups";
inline constexpr const char* kNoBroadcasting = "no_broadcasting";
}  // namespace query

inline Expr element_of(const std::string& name, const Expr& index) {
  return Expr::query(query::kElement, {Expr::symbol(name), index});
}
inline Expr rank_of(const std::string& name) {
  return Expr::query(query::kRank, {Expr::symbol(name)});
}

/// The lists that `window=NAME` stands for, as NAME.strides and so on.
inline constexpr std::array<std::string_view, 4> kWindowLists{"strides", "dilations", "before",
                                                              "after"};
inline constexpr int kMaxRuleNesting = 64;
inline constexpr size_t kMaxPatterns = 256;

}  // namespace tensormend
