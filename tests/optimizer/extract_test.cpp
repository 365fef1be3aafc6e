#include "optimizer/extract/extract.h"

#include <algorithm>
#include <limits>
#include <set>

#include "optimizer/extract/landmarks.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

constexpr double kImpossible = std::numeric_limits<double>::infinity();

/// Impossible for a selection with a cycle, or one that is too large.
double cost_of(const ExtractionProblem& problem, const Choices& choices) {
  std::set<size_t> used;
  const auto visit = [&](this const auto& self, size_t eclass, size_t depth) -> bool {
    used.insert(eclass);
    return depth <= choices.size() &&
           std::ranges::all_of(problem.options[choices.at(eclass)].children,
                               [&](size_t child) { return self(child, depth + 1); });
  };
  if (!std::ranges::all_of(problem.roots, [&](size_t root) { return visit(root, 0); })) {
    return kImpossible;
  }
  double cost = 0;
  double size = 0;
  for (const size_t eclass : used) {
    cost += problem.options[choices.at(eclass)].cost;
    size += problem.options[choices.at(eclass)].size;
  }
  return size <= problem.max_size ? cost : kImpossible;
}

RC_GTEST_PROP(Extract, FindsWhatBruteForceFinds, ()) {
  const int64_t classes = pick(1, 8);
  ExtractionProblem problem{.roots = {0, static_cast<size_t>(pick(0, classes - 1))}};
  if (pick(0, 1) == 0) problem.max_size = static_cast<double>(pick(0, 8));
  Shape counts;
  Shape firsts;
  for (int64_t eclass = 0; eclass < classes; ++eclass) {
    firsts.push_back(std::ssize(problem.options));
    for (int64_t left = counts.emplace_back(pick(1, 3)); left > 0; --left) {
      auto& option = problem.options.emplace_back(eclass, static_cast<double>(pick(0, 9)));
      option.size = static_cast<double>(pick(0, 3));
      for (int64_t arity = pick(0, 2); arity > 0; --arity) {
        option.children.push_back(pick(0, classes - 1));
      }
    }
  }
  double best = kImpossible;
  for_each_position(counts, [&](const Position& choice) {
    Choices choices;
    for (size_t eclass = 0; eclass < choice.size(); ++eclass) {
      choices[eclass] = firsts[eclass] + choice[eclass];
    }
    best = std::min(best, cost_of(problem, choices));
  });
  const std::optional<Extraction> found = extract(problem, Deadline(600));
  RC_ASSERT((found ? cost_of(problem, found->choices) : kImpossible) == best);
  const Extraction claimed = found.value_or(Extraction{.cost = kImpossible, .bound = kImpossible});
  RC_ASSERT(claimed.cost == best);
  RC_ASSERT(claimed.gap() < 1e-6);
  if (const auto greedy = extract(problem, Deadline(600), Extractor::Greedy)) {
    RC_ASSERT(cost_of(problem, greedy->choices) == greedy->cost);
  } else {
    RC_ASSERT(best == kImpossible || problem.max_size < kImpossible);
  }
  if (const Shrunk shrunk = shrink(problem); shrunk.feasible) {
    std::vector<size_t> all;
    for (size_t i = 0; i < shrunk.options.size(); ++i) {
      if (!shrunk.options[i].empty()) all.push_back(i);
    }
    RC_ASSERT(find_landmarks(problem, shrunk, all, Deadline(600)).bound <= best);
  }
}

TEST(Extract, SeesThatSharedWorkPaysOnlyTogether) {
  const ExtractionProblem problem{.options = {{0, 5}, {0, 1, {2}}, {1, 5}, {1, 1, {2}}, {2, 7}},
                                  .roots = {0, 1}};
  EXPECT_EQ(extract(problem, Deadline(600)).value_or(Extraction{}).choices,
            (Choices{{0, 1}, {1, 3}, {2, 4}}));
  EXPECT_EQ(extract(problem, Deadline(600), Extractor::Greedy).value_or(Extraction{}).cost, 10);
}

TEST(Extract, GreedyPaysSharedWorkOnce) {
  // As a tree, the second option would cost 14.
  const ExtractionProblem problem{
      .options = {{0, 10}, {0, 0, {1, 2}}, {1, 1, {3}}, {2, 1, {3}}, {3, 6}}, .roots = {0}};
  EXPECT_EQ(extract(problem, Deadline(600), Extractor::Greedy).value_or(Extraction{}).cost, 8);
}

}  // namespace
}  // namespace tensormend::test
