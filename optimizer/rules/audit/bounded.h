#pragma once

#include <span>

#include "optimizer/rules/audit/counterexample.h"

namespace tensormend {

struct BoundedCheck {
  /// Every instance whose symbols are at most this in magnitude was run. Under 2, it means little.
  int64_t bound = 0;
  int64_t instances = 0;
  std::optional<Counterexample> counterexample;
};

/// Evaluates all small instances, the smallest first, until they become too many. Then it tries a
/// few large ones, among them some just past each number that the cases mention.
BoundedCheck check_small_instances(std::span<const Case> cases, Smt& smt);

}  // namespace tensormend
