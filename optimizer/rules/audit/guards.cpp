#include "optimizer/rules/audit/guards.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "optimizer/rules/audit/decide.h"

namespace tensormend {
namespace {

constexpr size_t kMaxGuards = 3;
constexpr int kMaxAttempts = 24;

using Guards = std::map<std::string, Expr>;  // by their text

/// The guards of the vocabulary that exclude an instance, the likeliest first.
std::vector<Guards::value_type> guards_against(const Instance& instance) {
  std::vector<Guards::value_type> guards;
  for (const auto& [word, holds] : {std::pair(query::kNoBroadcasting, &has_no_broadcasting),
                                    std::pair(query::kNoGroups, &has_no_groups)}) {
    if (substitute(holds(instance.origin.tensors), instance.values).is(1)) continue;
    guards.emplace_back(word, Expr::query(word));
  }
  struct Extent {
    std::string tensor;
    int64_t axis;
    int64_t value;
  };
  std::vector<Extent> extents;
  for (const Tensor& variable : instance.variables) {
    for (int64_t axis = 0; axis < std::ssize(variable->shape); ++axis) {
      extents.emplace_back(variable->variable()->name, axis, variable->shape[axis]);
    }
  }
  for (const bool same_axis : {true, false}) {
    for (auto a = extents.begin(); a != extents.end(); ++a) {
      for (auto b = a + 1; b != extents.end(); ++b) {
        if (a->value == b->value || (a->axis == b->axis) != same_axis) continue;
        guards.emplace_back(fmt::format("{}[{}] == {}[{}]", a->tensor, a->axis, b->tensor, b->axis),
                            equal(element_of(a->tensor, a->axis), element_of(b->tensor, b->axis)));
      }
    }
  }
  return guards;
}

}  // namespace

std::string suggest_guard(const TextRule& rule, const Counterexample& example, Smt& smt) {
  // Each guard must exclude a counterexample to those before it. The likeliest few of one
  // counterexample go before the unlikely ones of an earlier.
  std::multimap<size_t, Guards> queue;
  std::set<std::string> seen;
  const auto text_of = [](const Guards& guards) {
    return fmt::to_string(fmt::join(std::views::keys(guards), ", "));
  };
  const auto extend = [&](size_t cost, const Guards& guards, const Counterexample& against) {
    for (const auto& next : guards_against(against.instance)) {
      Guards longer = guards;
      longer.insert(next);
      if (seen.insert(text_of(longer)).second) queue.emplace(++cost + guards.size(), longer);
    }
  };
  extend(0, {}, example);
  for (int attempt = 0; attempt < kMaxAttempts && !queue.empty(); ++attempt) {
    const auto entry = queue.extract(queue.begin());
    TextRule guarded = rule;
    for (const auto& [text, guard] : entry.mapped()) guarded.guards.push_back(guard);
    const CaseVerdicts decision = decide(guarded, smt);
    if (decision.proved()) return text_of(entry.mapped());
    if (decision.counterexample && entry.mapped().size() < kMaxGuards) {
      extend(entry.key(), entry.mapped(), *decision.counterexample);
    }
  }
  return "";
}

}  // namespace tensormend
