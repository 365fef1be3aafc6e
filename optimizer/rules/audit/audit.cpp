#include "optimizer/rules/audit/audit.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <utility>

#include "optimizer/rules/audit/bounded.h"
#include "optimizer/rules/audit/decide.h"
#include "optimizer/rules/audit/guards.h"

namespace tensormend {
namespace {

using Kind = RuleVerdict::Kind;

void record_coverage(std::span<const Case> cases, RuleVerdict& verdict) {
  verdict.cases = cases.size();
  for (const Case& subject : cases) {
    for (const auto& [name, value] : subject.settings) {
      std::vector<std::string>& values = verdict.covered[name];
      if (!std::ranges::contains(values, value)) values.push_back(value);
    }
  }
  for (auto& [name, values] : verdict.covered) {
    std::ranges::sort(values, {}, [](const std::string& v) { return std::pair(v.size(), v); });
  }
}

Kind judge(const TextRule& rule, Smt& smt, RuleVerdict& verdict) {
  const CaseVerdicts decision = decide(rule, smt);
  record_coverage(decision.cases, verdict);
  if (decision.counterexample) {
    verdict.counterexample = shrink(*decision.counterexample, decision.cases, smt);
    return Kind::Refuted;
  }
  if (decision.open.empty()) {
    verdict.reason = decision.vacuity;
    return decision.vacuity.empty() ? Kind::Proved : Kind::Undecided;
  }
  BoundedCheck check = check_small_instances(decision.open, smt);
  verdict.counterexample = std::move(check.counterexample);
  if (verdict.counterexample) return Kind::Refuted;
  if (check.bound < 2 || check.instances == 0) {
    verdict.reason = fmt::format("no proof was found, and it has {} small instances to try",
                                 check.instances == 0 ? "no" : "too many");
    return Kind::Undecided;
  }
  verdict.bound = check.bound;
  verdict.instances = check.instances;
  return Kind::Bounded;
}

}  // namespace

std::string_view format_as(Kind kind) {
  constexpr std::array<std::string_view, 5> kNames{"proved", "bounded", "refuted", "undecided",
                                                   "native"};
  return kNames[std::to_underlying(kind)];
}

RuleVerdict audit(const TextRule& rule, const AuditOptions& options) {
  const Deadline deadline(options.seconds);
  Smt smt(deadline);
  RuleVerdict verdict{.name = rule.name, .file = rule.file, .line = rule.line};
  try {
    verdict.kind = judge(rule, smt, verdict);
    if (verdict.counterexample && options.explain) {
      verdict.partial = find_partial_fault(*verdict.counterexample, smt);
      verdict.guard = suggest_guard(rule, *verdict.counterexample, smt);
    }
  } catch (const OutOfTime& error) {
    if (verdict.kind == Kind::Undecided) verdict.reason = error.what();
  } catch (const IrError& error) {
    if (verdict.kind == Kind::Undecided) verdict.reason = error.what();
  }
  verdict.seconds = deadline.elapsed();
  return verdict;
}

std::vector<RuleVerdict> audit(std::span<const TextRule> rules, const AuditOptions& options) {
  std::vector<RuleVerdict> verdicts(rules.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers;
  while (std::cmp_less(workers.size(), options.threads) && workers.size() < rules.size()) {
    workers.push_back(std::async(std::launch::async, [&] {
      for (size_t i = next++; i < rules.size(); i = next++) verdicts[i] = audit(rules[i], options);
    }));
  }
  for (std::future<void>& worker : workers) worker.get();
  return verdicts;
}

}  // namespace tensormend
