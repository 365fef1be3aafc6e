#pragma once

#include "optimizer/rules/audit/smt.h"
#include "optimizer/rules/cases.h"

namespace tensormend {

struct Attempt {
  bool proved = false;
  /// Conditions that can be met, and under which a step of the proof fails. Where the step was
  /// needed, they lead to a counterexample.
  Exprs doubts;
};

/// Tries to show that the two sides are equal for all extents that meet the case's condition.
///
/// Shapes come first. Then two applications of one operator are equal if their operands are, and
/// any two programs if their coefficients are. Of a pointwise function it knows only that it
/// commutes with copying, and whether it keeps zero.
Attempt prove(const Case& subject, Smt& smt);

}  // namespace tensormend
