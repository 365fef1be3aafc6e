#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "optimizer/rules/audit/counterexample.h"

namespace tensormend {

/// What is known about one rule.
struct RuleVerdict {
  /// A *native* rule is written in C++, and has no text to verify.
  enum class Kind : uint8_t { Proved, Bounded, Refuted, Undecided, Native };

  std::string name;
  std::string file;
  size_t line = 0;
  Kind kind = Kind::Undecided;
  std::string reason;  ///< Why it is undecided.

  /// For each rank and enumerated attribute, its values. Each well-formed combination is covered.
  std::map<std::string, std::vector<std::string>> covered;
  size_t cases = 0;
  int64_t bound = 0;  ///< On every extent, pad and offset of a bounded rule.
  int64_t instances = 0;

  std::optional<Counterexample> counterexample;
  std::optional<PartialFault> partial;
  std::string guard;  ///< In the rule language. With it, a refuted rule is proved.
  double seconds = 0;
};

std::string_view format_as(RuleVerdict::Kind kind);

struct AuditOptions {
  double seconds = 30;  ///< For each rule.
  bool explain = true;  ///< For a refuted rule, look for a guard and for the part that is right.
  int threads = 1;
};

/// Z3 over symbolic extents, then bounded checking. docs/rules.md gives the method.
RuleVerdict audit(const TextRule& rule, const AuditOptions& options = {});
std::vector<RuleVerdict> audit(std::span<const TextRule> rules, const AuditOptions& options = {});

}  // namespace tensormend
