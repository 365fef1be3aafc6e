#include "optimizer/rules/audit/decide.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "optimizer/rules/audit/prove.h"

namespace tensormend {
namespace {

/// Past this many cases, variables are tried with one axis fewer.
constexpr size_t kMaxCases = 1500;
constexpr int kTrials = 48;

bool has_window(const Pattern& pattern) {
  return std::holds_alternative<Conv>(pattern.op) ||
         std::holds_alternative<ConvTranspose>(pattern.op);
}

/// Up to four axes, five for 3-D convolutions, and more if a guard or a view asks for more.
size_t usual_rank(const TextRule& rule) {
  size_t rank = std::ranges::any_of(rule.patterns, has_window) ? 5 : 4;
  for (const Pattern& pattern : rule.patterns) {
    if (pattern.shape) rank = std::max(rank, pattern.shape->size());
    if (pattern.attributes.contains("at"))
      rank = std::max(rank, pattern.attributes.at("at").size());
  }
  for (const Expr& part : parts_of(rule.guards)) {
    const Exprs& operands = part.operands();
    if (!std::ranges::contains(operands, query::kRank, &Expr::name)) continue;
    for (const Expr& other : operands) {
      if (!other.is_constant() || other.number() < 0) continue;
      rank = std::max<size_t>(rank, other.number());
    }
  }
  return std::min(rank, kMaxRank);
}

void list_cases(const TextRule& rule, Smt& smt, CaseVerdicts& decision) {
  const auto list = [&](size_t max_rank, size_t limit) {
    decision.cases.clear();
    const auto visit = [&](Case next) {
      decision.cases.push_back(std::move(next));
      return decision.cases.size() <= limit;
    };
    for_each_case(rule, {}, max_rank, visit, [&](std::string_view cause) {
      smt.check_time();
      decision.vacuity = fmt::format("no shape satisfies it: {}", cause);
      return true;
    });
    return decision.cases.size();
  };
  size_t max_rank = usual_rank(rule);
  for (; list(max_rank, kMaxCases) > kMaxCases; --max_rank) {
    if (max_rank == 0 || list(max_rank - 1, 0) == 0) {
      // Fewer axes do not suit the rule, so it takes the time that it takes.
      constexpr size_t kMostCases = 20 * kMaxCases;
      if (list(max_rank, kMostCases) <= kMostCases) break;
      decision = {.vacuity = "it has too many combinations of ranks and attributes"};
      return;
    }
  }
  std::ranges::stable_sort(decision.cases, {}, &Case::total_rank);
  if (!decision.cases.empty()) decision.vacuity = "no shape is known to satisfy it";
}

std::optional<Instance> smallest_instance(const Case& subject, const Expr& condition, Smt& smt) {
  if (smt.impossible(condition)) return std::nullopt;
  const std::optional<Substitution> values = smt.smallest(condition, subject.symbols());
  return values ? Instance::of(subject, *values) : std::nullopt;
}

std::optional<Counterexample> refute(const Case& subject, const Exprs& doubts, Smt& smt) {
  // The last step of a proof is about the whole rule, and earlier ones about its parts.
  for (const Expr& doubt : std::views::reverse(doubts)) {
    const std::optional<Instance> instance = smallest_instance(subject, doubt, smt);
    if (auto example = instance ? find_difference(*instance, kTrials) : std::nullopt)
      return example;
  }
  return std::nullopt;
}

}  // namespace

Counterexample shrink(Counterexample example, std::span<const Case> cases, Smt& smt) try {
  const auto size_of = [](const Case& subject) {
    Exprs magnitudes;
    for (const std::string& name : subject.symbols())
      magnitudes.push_back(magnitude(Expr::symbol(name)));
    return sum_of(magnitudes);
  };
  for (Case subject : cases) {
    const Instance& best = example.instance;
    if (subject.total_rank != best.origin.total_rank) continue;
    const Expr condition = subject.condition;
    subject.condition =
        condition && size_of(subject) < substitute(size_of(best.origin), best.values);
    if (smt.impossible(subject.condition)) continue;
    if (std::optional<Counterexample> smaller = refute(subject, prove(subject, smt).doubts, smt)) {
      example = std::move(*smaller);
      example.instance.origin.condition = condition;
    }
  }
  return example;
} catch (const OutOfTime&) {
  return example;
}

CaseVerdicts decide(const TextRule& rule, Smt& smt) {
  CaseVerdicts decision;
  list_cases(rule, smt, decision);
  for (const Case& subject : decision.cases) {
    const Attempt attempt = prove(subject, smt);
    if (attempt.proved) continue;
    decision.counterexample = refute(subject, attempt.doubts, smt);
    if (decision.counterexample) return decision;
    decision.open.push_back(subject);
  }
  // One instance shows that the rule says something, and holds the prover to the evaluator.
  for (const Case& subject : std::views::reverse(decision.cases)) {
    if (const auto instance = smallest_instance(subject, subject.condition, smt)) {
      decision.vacuity.clear();
      if (decision.open.empty()) decision.counterexample = find_difference(*instance, kTrials);
      break;
    }
  }
  return decision;
}

}  // namespace tensormend
