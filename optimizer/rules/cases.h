#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "optimizer/rules/text_rule.h"

namespace tensormend {

/// A rule at one rank for each variable, and one value for each attribute that would make its
/// formulas non-linear. Extents, pads and offsets stay symbolic.
struct Case {
  std::vector<SymbolicTensor> tensors;  ///< By pattern.
  std::vector<SymbolicTensor> left;
  std::vector<SymbolicTensor> right;
  Expr condition;  ///< The guards hold, and both sides are well-formed.
  /// What was chosen, for people: "rank(x)" is "4", and "s" is "[2, 1]".
  std::map<std::string, std::string> settings;
  size_t total_rank = 0;

  /// The symbols that need values to make this an instance.
  [[nodiscard]] std::set<std::string> symbols() const;
  [[nodiscard]] std::vector<SymbolicTensor> variables() const;
};

/// What is known already, as from a match. The rest is enumerated.
struct Given {
  std::map<std::string, size_t> ranks;
  std::map<std::string, int64_t> numbers;
  std::map<std::string, Shape> lists;
  std::map<std::string, Pointwise> functions;
};

/// Whether no convolution of a case has groups, and whether no operator broadcasts.
Expr has_no_groups(std::span<const SymbolicTensor> tensors);
Expr has_no_broadcasting(std::span<const SymbolicTensor> tensors);

/// Calls `visit` with each case whose ranks suit the operators, and with the cause for each choice
/// that does not. A variable has up to `max_rank` axes. It stops when a callback returns false.
void for_each_case(const TextRule& rule, const Given& given, size_t max_rank,
                   const std::function<bool(Case)>& visit,
                   const std::function<bool(std::string_view)>& reject);

}  // namespace tensormend
