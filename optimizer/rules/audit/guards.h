#pragma once

#include <string>

#include "optimizer/rules/audit/counterexample.h"

namespace tensormend {

/// Up to three guards, in the rule language, under which a refuted rule is proved and still applies
/// somewhere. Each is `no_broadcasting`, `no_groups`, or says that two extents are equal. Empty if
/// none is found.
std::string suggest_guard(const TextRule& rule, const Counterexample& example, Smt& smt);

}  // namespace tensormend
