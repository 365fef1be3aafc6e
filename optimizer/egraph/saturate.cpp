#include "optimizer/egraph/saturate.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "mltp/build.h"

namespace tensormend {
namespace {

/// The proofs of all of an equation's pairs as one, or the first that fails.
Verdict proof_of(const Equation& equation, const Verifier& verifier) {
  Verdict total{.kind = Verdict::Kind::Equal};
  for (const auto& [left, right] : std::views::zip(equation.left, equation.right)) {
    if (total.equal() && left->linear && right->linear) total.add(verifier(left, right));
  }
  return total;
}

std::optional<Equation> equation_for(const Rule& rule, const EGraph& graph,
                                     const Match& match) try {
  return rule.apply(graph, match);
} catch (const IrError&) {
  return std::nullopt;  // its right side is beyond the IR's limits
}

/// One result would then be computed from another, by way of the operator that makes them both.
bool would_make_a_cycle(const EGraph& graph, const Equation& equation) {
  if (equation.roots.size() < 2) return false;
  return graph.descends(std::vector(std::from_range, std::views::values(equation.leaves)),
                        equation.roots);
}

/// False if the e-graph knew it already.
bool add_equation(EGraph& graph, const Equation& equation) {
  const auto class_of = [&](const Input& leaf) { return equation.leaves.at(leaf.name); };
  const auto with_weights = [&](const Tensor& node, std::vector<Tensor> operands) {
    const Input* leaf = node->variable();
    if (leaf == nullptr) return make_composed(node->op, std::move(operands));
    const Tensor constant = graph.constant(class_of(*leaf));
    return constant ? constant : node;
  };
  bool changed = false;
  for (const auto& [root, program] : std::views::zip(equation.roots, equation.right)) {
    changed |=
        graph.merge(root, graph.add_program(rewrite(program, with_weights), class_of).back());
  }
  return changed;
}

/// Finds each round's new matches, and keeps one prolific rule from using up the budget.
class Scheduler {
 public:
  Scheduler(std::span<const Rule> rules, const SaturationLimits& limits) : limits_(limits) {
    for (const Rule& rule : rules) entries_.push_back({.rule = &rule});
  }

  std::vector<std::pair<const Rule*, Match>> next(const EGraph& graph) {
    std::vector<std::pair<const Rule*, Match>> all;
    for (Entry& entry : entries_) {
      entry.pause = std::max(entry.pause - 1, 0);
      if (entry.pause > 0 || limits_.deadline.passed()) continue;
      std::vector<Match> found = entry.rule->search(graph);
      std::erase_if(found, [&](const Match& match) {
        return std::ranges::max(match) < limits_.first_new || entry.seen.contains(match);
      });
      if (found.size() >> entry.pauses > std::max(limits_.matches, graph.size())) {
        entry.pause = 2 << entry.pauses++;
        continue;
      }
      for (Match& match : found) {
        if (entry.seen.insert(match).second) all.emplace_back(entry.rule, std::move(match));
      }
    }
    return all;
  }

  /// Ends all pauses. False if there was none.
  bool wake() {
    bool any = false;
    for (Entry& entry : entries_) any |= std::exchange(entry.pause, 0) > 0;
    return any;
  }

 private:
  struct Entry {
    const Rule* rule;
    std::set<Match> seen;
    int pause = 0;
    int pauses = 0;
  };

  const SaturationLimits& limits_;
  std::vector<Entry> entries_;
};

}  // namespace

std::string_view format_as(StopReason reason) {
  switch (reason) {
    case StopReason::Saturated:
      return "saturated";
    case StopReason::RoundLimit:
      return "round limit";
    case StopReason::NodeLimit:
      return "node limit";
    case StopReason::TimeLimit:
      return "time limit";
  }
  std::unreachable();
}

Saturation saturate(EGraph& graph, std::span<const Rule> rules, const SaturationLimits& limits,
                    const Verifier& verifier) {
  Saturation result;
  const size_t first_size = graph.size();
  const auto stop = [&](StopReason reason) {
    graph.rebuild();
    result.stop_reason = reason;
    return std::move(result);
  };
  Scheduler scheduler(rules, limits);
  for (int round = 0; round < limits.rounds; ++round) {
    graph.rebuild();
    const size_t applied_before = result.applications.size();
    const NodeId first_of_round = graph.size();
    for (auto& [rule, match] : scheduler.next(graph)) {
      if (limits.deadline.passed()) return stop(StopReason::TimeLimit);
      if (graph.size() - first_size >= limits.new_nodes) return stop(StopReason::NodeLimit);
      const std::optional<Equation> equation = equation_for(*rule, graph, match);
      if (!equation || (equation->roots.size() > 1 && round >= limits.merging_rounds) ||
          would_make_a_cycle(graph, *equation)) {
        continue;
      }
      const Verdict proof = proof_of(*equation, verifier);
      const NodeId first_made = graph.size();
      if (!proof.equal()) result.unproved.insert(rule->name);
      if (!proof.equal() || !add_equation(graph, *equation)) continue;
      std::erase_if(match, [&](NodeId id) { return id >= first_made; });
      result.applications.emplace_back(
          rule->name, std::move(match), equation->roots,
          std::vector(std::from_range, std::views::iota(first_made, graph.size())), proof);
    }
    if (limits.deadline.passed()) return stop(StopReason::TimeLimit);
    const auto fresh = std::span(result.applications).subspan(applied_before);
    if (fresh.empty() && !scheduler.wake()) return stop(StopReason::Saturated);
    if (std::ranges::any_of(fresh, [](const Application& a) { return a.roots.size() > 1; }))
      graph.filter_cycles(first_of_round);
  }
  return stop(StopReason::RoundLimit);
}

}  // namespace tensormend
