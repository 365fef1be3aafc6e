#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "optimizer/rules/audit/audit.h"

// docs/rules.md describes both forms.

namespace tensormend {

inline constexpr int kAuditVersion = 1;
inline constexpr std::array kAuditAssumptions{
    "Elements are real numbers: no rounding, infinity or NaN.",
    "A rule makes a claim only where its guards hold and both of its sides are well-formed.",
    "A proof is for all extents, pads and offsets, at the ranks and attribute values listed.",
    "A bounded rule was run on random data at every shape up to its bound."};

std::string to_json(std::span<const RuleVerdict> verdicts);
std::string to_text(std::span<const RuleVerdict> verdicts);
/// One rule's entry in the text.
std::string to_text(const RuleVerdict& verdict);

}  // namespace tensormend
