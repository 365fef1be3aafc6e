#include "optimizer/extract/problem.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

namespace tensormend {
namespace {

using Option = ExtractionProblem::Option;

size_t class_count(const ExtractionProblem& problem) {
  size_t count = 0;
  for (const size_t root : problem.roots) count = std::max(count, root + 1);
  for (const Option& option : problem.options) {
    count = std::max(count, option.eclass + 1);
    for (const size_t child : option.children) count = std::max(count, child + 1);
  }
  return count;
}

/// By e-class, the options all of whose children have a finite program.
std::vector<std::vector<size_t>> completable(const ExtractionProblem& problem) {
  std::vector<std::vector<size_t>> options(class_count(problem));
  std::vector<std::vector<size_t>> readers(options.size());
  std::vector<size_t> missing(problem.options.size());
  std::vector<size_t> ready;
  for (size_t i = 0; i < problem.options.size(); ++i) {
    const auto& [eclass, cost, children, size] = problem.options[i];
    if (!std::isfinite(cost) || std::ranges::contains(children, eclass)) continue;
    for (const size_t child : children) readers[child].push_back(i);
    missing[i] = children.size();
    if (children.empty()) ready.push_back(i);
  }
  for (size_t next = 0; next < ready.size(); ++next) {
    const size_t eclass = problem.options[ready[next]].eclass;
    options[eclass].push_back(ready[next]);
    for (const size_t reader : std::exchange(readers[eclass], {})) {
      if (--missing[reader] == 0) ready.push_back(reader);
    }
  }
  return options;
}

bool dominates(const Option& a, const Option& b) {
  return a.cost <= b.cost && a.size <= b.size && std::ranges::all_of(a.children, [&](size_t child) {
           return std::ranges::contains(b.children, child);
         });
}

void drop_dominated(const ExtractionProblem& problem, std::vector<size_t>& options) {
  std::ranges::sort(options, {}, [&](size_t i) {
    const Option& option = problem.options[i];
    return std::tuple(option.cost, option.size, option.children.size(), i);
  });
  std::vector<size_t> kept;
  for (const size_t i : options) {
    const auto better = [&](size_t j) { return dominates(problem.options[j], problem.options[i]); };
    if (std::ranges::none_of(kept, better)) kept.push_back(i);
  }
  options = std::move(kept);
}

/// Finds the e-classes that every program of an e-class uses.
class Prerequisites {
 public:
  Prerequisites(const ExtractionProblem& problem, const Shrunk& shrunk)
      : problem_(problem), shrunk_(shrunk) {}

  /// Looks `depth` e-classes down, which finds most of them.
  std::set<size_t> of(size_t eclass, int depth) {
    const auto [entry, fresh] = known_.try_emplace(eclass);
    if (!fresh) return entry->second;
    std::set<size_t> common;
    for (const auto& [rank, option] : std::views::enumerate(shrunk_.options[eclass])) {
      std::set<size_t> used;
      for (const size_t child : problem_.options[option].children) {
        used.insert(child);
        if (depth > 0 && !shrunk_.needed[child]) used.merge(of(child, depth - 1));
      }
      if (rank > 0) std::erase_if(used, [&](size_t other) { return !common.contains(other); });
      common = std::move(used);
      if (common.empty()) break;
    }
    return known_[eclass] = common;
  }

 private:
  const ExtractionProblem& problem_;
  const Shrunk& shrunk_;
  std::unordered_map<size_t, std::set<size_t>> known_;
};

}  // namespace

double total(const ExtractionProblem& problem, const Choices& choices, double Option::* field) {
  double sum = 0;
  for (const auto& [eclass, option] : choices) sum += problem.options[option].*field;
  return sum;
}

Shrunk shrink(const ExtractionProblem& problem) {
  std::vector<std::vector<size_t>> usable = completable(problem);
  Shrunk shrunk{.options = std::vector<std::vector<size_t>>(usable.size()),
                .needed = std::vector<bool>(usable.size())};
  shrunk.feasible =
      std::ranges::none_of(problem.roots, [&](size_t root) { return usable[root].empty(); });
  if (!shrunk.feasible) return shrunk;

  for (std::vector<size_t> pending = problem.roots; !pending.empty();) {
    const size_t eclass = pending.back();
    pending.pop_back();
    if (usable[eclass].empty()) continue;
    drop_dominated(problem, shrunk.options[eclass] = std::exchange(usable[eclass], {}));
    for (const size_t i : shrunk.options[eclass]) pending.append_range(problem.options[i].children);
  }

  constexpr int kDepth = 64;
  Prerequisites prerequisites(problem, shrunk);
  for (std::vector<size_t> pending = problem.roots; !pending.empty();) {
    const size_t eclass = pending.back();
    pending.pop_back();
    if (shrunk.needed[eclass]) continue;
    shrunk.needed[eclass] = true;
    pending.append_range(prerequisites.of(eclass, shrunk.settled(eclass) ? 0 : kDepth));
  }
  return shrunk;
}

ExtractionProblem contract(ExtractionProblem problem, const Shrunk& shrunk) {
  std::vector<std::set<size_t>> readers(shrunk.options.size());  // e-classes
  for (size_t eclass = 0; eclass < readers.size(); ++eclass) {
    for (const size_t option : shrunk.options[eclass]) {
      for (const size_t child : problem.options[option].children) readers[child].insert(eclass);
    }
  }
  std::vector pending(std::from_range, std::views::iota(size_t{0}, readers.size()));
  while (!pending.empty()) {
    const size_t eclass = pending.back();
    pending.pop_back();
    if (shrunk.needed[eclass] || shrunk.options[eclass].size() != 1 || readers[eclass].size() != 1)
      continue;
    const size_t host = *std::exchange(readers[eclass], {}).begin();
    const Option& part = problem.options[shrunk.options[eclass].front()];
    for (const size_t i : shrunk.options[host]) {
      Option& option = problem.options[i];
      if (std::erase(option.children, eclass) == 0) continue;
      option.cost += part.cost;
      option.size += part.size;
      for (const size_t child : part.children) {
        if (!std::ranges::contains(option.children, child)) option.children.push_back(child);
      }
    }
    for (const size_t child : part.children) {
      readers[child].erase(eclass);
      readers[child].insert(host);
      pending.push_back(child);
    }
  }
  for (size_t i = 0; i < problem.options.size(); ++i) {
    if (!std::ranges::contains(shrunk.options[problem.options[i].eclass], i))
      problem.options[i].cost = HUGE_VAL;
  }
  return problem;
}

Walk follow(const ExtractionProblem& problem, const std::vector<size_t>& picked,
            const std::vector<size_t>& roots) {
  Walk walk;
  std::vector<std::pair<size_t, size_t>> path;  // an e-class, and its next child
  std::vector<bool> on_path(picked.size());
  const auto enter = [&](size_t eclass) {
    if (on_path[eclass]) {
      const auto classes = std::views::keys(path);
      walk.cycles.emplace_back(std::ranges::find(classes, eclass), classes.end());
    } else if (walk.reached.emplace(eclass, picked[eclass]).second) {
      on_path[eclass] = true;
      path.emplace_back(eclass, 0);
    }
  };
  for (const size_t root : roots) {
    for (enter(root); !path.empty();) {
      auto& [eclass, next] = path.back();
      if (const auto& children = problem.options[picked[eclass]].children; next < children.size()) {
        enter(children[next++]);
      } else {
        on_path[eclass] = false;
        walk.order.push_back(eclass);
        path.pop_back();
      }
    }
  }
  return walk;
}

}  // namespace tensormend
