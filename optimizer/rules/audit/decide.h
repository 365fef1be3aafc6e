#pragma once

#include <vector>

#include "optimizer/rules/audit/counterexample.h"

namespace tensormend {

/// How far Z3 gets with a rule.
struct CaseVerdicts {
  std::vector<Case> cases;  ///< Lowest ranks first.
  std::vector<Case> open;   ///< Those that were neither proved nor refuted.
  std::optional<Counterexample> counterexample;
  /// Why no instance is known to meet the rule's conditions. Empty if one is.
  std::string vacuity;

  [[nodiscard]] bool proved() const { return open.empty() && !counterexample && vacuity.empty(); }
};

/// It stops at the first counterexample, which is the smallest of its case.
CaseVerdicts decide(const TextRule& rule, Smt& smt);

/// The smallest counterexample in any case with as many axes.
Counterexample shrink(Counterexample example, std::span<const Case> cases, Smt& smt);

}  // namespace tensormend
