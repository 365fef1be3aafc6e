#include "optimizer/extract/extract.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "optimizer/extract/greedy.h"
#include "optimizer/extract/ilp.h"

namespace tensormend {
namespace {

using Option = ExtractionProblem::Option;

/// The greedy choice with a price on size, which rises until it fits.
std::optional<std::vector<size_t>> pick_to_fit(const ExtractionProblem& problem,
                                               const Shrunk& shrunk, std::vector<size_t> picked,
                                               const Deadline& deadline) {
  constexpr int kMaxSteps = 24;
  ExtractionProblem priced = problem;
  double price = 0;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Choices choices = follow(problem, picked, problem.roots).reached;
    const double size = total(problem, choices, &Option::size);
    if (size <= problem.max_size) return picked;
    price = step == 0 ? (total(problem, choices) + 1) / size / 256 : 1.5 * price;
    for (size_t i = 0; i < problem.options.size(); ++i) {
      priced.options[i].cost = problem.options[i].cost + price * problem.options[i].size;
    }
    picked = pick_greedily(priced, shrunk, deadline);
  }
  return std::nullopt;
}

/// The problem with only those options whose children come before their e-class in the greedy
/// choice. No choice among them has a cycle.
ExtractionProblem without_cycles(ExtractionProblem problem, const Shrunk& shrunk,
                                 const std::vector<size_t>& picked) {
  std::vector<size_t> classes;
  for (size_t eclass = 0; eclass < picked.size(); ++eclass) {
    if (!shrunk.options[eclass].empty()) classes.push_back(eclass);
  }
  // An e-class in use comes as late as it can, so that its other options stay open.
  std::vector<double> rank(picked.size());
  const Walk used = follow(problem, picked, problem.roots);
  double next = 0;
  for (const size_t eclass : used.order) rank[eclass] = ++next;
  for (const size_t eclass : follow(problem, picked, classes).order) {
    if (used.reached.contains(eclass)) continue;
    for (const size_t child : problem.options[picked[eclass]].children) {
      rank[eclass] = std::max(rank[eclass], rank[child] + 1e-6);
    }
  }
  for (Option& option : problem.options) {
    const auto later = [&](size_t child) { return rank[child] >= rank[option.eclass]; };
    if (std::ranges::any_of(option.children, later)) option.cost = HUGE_VAL;
  }
  return problem;
}

std::optional<Extraction> solve(const ExtractionProblem& problem, const Deadline& deadline,
                                Extractor method) {
  const Shrunk shrunk = shrink(problem);
  std::optional<Extraction> best;
  const auto offer = [&](const std::optional<Choices>& choices) {
    if (!choices || total(problem, *choices, &Option::size) > problem.max_size) return;
    const double cost = total(problem, *choices);
    if (!best || cost < best->cost) best = {*choices, cost};
  };

  const Deadline for_greedy = deadline.share(method == Extractor::Greedy ? 1 : 0.4);
  const std::vector<size_t> greedy = pick_greedily(problem, shrunk, for_greedy);
  const std::vector<size_t> start =
      pick_to_fit(problem, shrunk, greedy, for_greedy).value_or(greedy);
  offer(follow(problem, start, problem.roots).reached);
  if (method == Extractor::Greedy) return best;

  const IlpResult exact = solve_ilp(problem, shrunk, start, deadline.share(0.75));
  offer(exact.choices);
  if (!exact.choices) {
    const ExtractionProblem ordered = without_cycles(problem, shrunk, start);
    if (const Shrunk rest = shrink(ordered); rest.feasible) {
      offer(solve_ilp(ordered, rest, start, deadline.share(0.8)).choices);
    }
  }
  if (best) best->bound = std::min(exact.bound, best->cost);
  return best;
}

}  // namespace

std::optional<Extraction> extract(const ExtractionProblem& problem, const Deadline& deadline,
                                  Extractor method) {
  const Shrunk shrunk = shrink(problem);
  if (!shrunk.feasible) return std::nullopt;
  std::optional<Extraction> best = solve(contract(problem, shrunk), deadline, method);
  if (!best) return best;
  std::vector<size_t> picked;
  for (const std::vector<size_t>& options : shrunk.options)
    picked.push_back(options.empty() ? 0 : options.front());
  for (const auto& [eclass, option] : best->choices) picked[eclass] = option;
  best->choices = follow(problem, picked, problem.roots).reached;
  return best;
}

}  // namespace tensormend
