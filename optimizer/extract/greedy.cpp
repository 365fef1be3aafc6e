#include "optimizer/extract/greedy.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <span>
#include <utility>

namespace tensormend {
namespace {

constexpr size_t kNone = std::numeric_limits<size_t>::max();
constexpr double kImpossible = std::numeric_limits<double>::infinity();
/// Less than this is rounding.
constexpr double kLeastGain = 1e-12;

class Greedy {
 public:
  Greedy(const ExtractionProblem& problem, const Shrunk& shrunk, const Deadline& deadline)
      : problem_(problem),
        shrunk_(shrunk),
        deadline_(deadline),
        picked_(shrunk.options.size(), kNone),
        visited_(shrunk.options.size()) {}

  std::vector<size_t> run() {
    pick_upwards();
    while (!deadline_.passed() && improve_whole()) continue;
    return std::move(picked_);
  }

 private:
  [[nodiscard]] const std::vector<size_t>& children(size_t option) const {
    return problem_.options[option].children;
  }

  /// Of the present programs of `starts`, less the e-classes that every choice pays for. Impossible
  /// if they use `avoided`.
  double cost_below(std::span<const size_t> starts, size_t avoided, bool skip_needed) {
    ++visit_;
    double cost = 0;
    for (pending_.assign_range(starts); !pending_.empty();) {
      const size_t eclass = pending_.back();
      pending_.pop_back();
      if (eclass == avoided || picked_[eclass] == kNone) return kImpossible;
      if (std::exchange(visited_[eclass], visit_) == visit_) continue;
      if (!skip_needed || !shrunk_.needed[eclass]) cost += problem_.options[picked_[eclass]].cost;
      pending_.append_range(children(picked_[eclass]));
    }
    return cost;
  }

  double cost_with(size_t option) {
    const auto& [eclass, cost, below, size] = problem_.options[option];
    return cost + cost_below(below, eclass, true);
  }

  void pick_upwards() {
    std::vector<std::vector<size_t>> readers(picked_.size());
    std::deque<size_t> queue;
    std::vector<bool> queued(problem_.options.size());
    for (const std::vector<size_t>& options : shrunk_.options) {
      for (const size_t option : options) {
        for (const size_t child : children(option)) readers[child].push_back(option);
        if (children(option).empty()) queue.push_back(option);
      }
    }
    // Sharing makes gains in one e-class losses in another, so the changes need a bound.
    constexpr int kMaxChanges = 32;
    std::vector<int> changes(picked_.size());
    for (; !queue.empty(); queue.pop_front()) {
      const size_t option = queue.front();
      const size_t eclass = problem_.options[option].eclass;
      queued[option] = false;
      if (std::ranges::any_of(children(option), [&](size_t c) { return picked_[c] == kNone; }))
        continue;
      if (picked_[eclass] != kNone) {
        if (changes[eclass] == kMaxChanges || shrunk_.settled(eclass) || deadline_.passed())
          continue;
        const double cost = cost_with(option);
        const double bar =
            option == picked_[eclass] ? last_cost(eclass) : cost_with(picked_[eclass]);
        if (cost >= bar - kLeastGain) continue;
        costs_[eclass] = cost;
      }
      picked_[eclass] = option;
      ++changes[eclass];
      for (const size_t reader : readers[eclass]) {
        if (!queued[reader]) queue.push_back(reader);
        queued[reader] = true;
      }
    }
  }

  [[nodiscard]] double last_cost(size_t eclass) const {
    return costs_.contains(eclass) ? costs_.at(eclass) : kImpossible;
  }

  /// False if no single change makes the whole cheaper.
  bool improve_whole() {
    double best = cost_below(problem_.roots, kNone, false);
    const double before = best;
    for (const size_t eclass : follow(problem_, picked_, problem_.roots).order) {
      for (const size_t option : shrunk_.options[eclass]) {
        if (option == picked_[eclass] || deadline_.passed() || cost_with(option) == kImpossible)
          continue;
        const size_t former = std::exchange(picked_[eclass], option);
        const double cost = cost_below(problem_.roots, kNone, false);
        if (cost < best - kLeastGain) {
          best = cost;
        } else {
          picked_[eclass] = former;
        }
      }
    }
    return best < before;
  }

  const ExtractionProblem& problem_;
  const Shrunk& shrunk_;
  const Deadline& deadline_;
  std::vector<size_t> picked_;
  std::unordered_map<size_t, double> costs_;  // when an e-class last told its readers
  std::vector<size_t> visited_;
  size_t visit_ = 0;
  std::vector<size_t> pending_;
};

}  // namespace

std::vector<size_t> pick_greedily(const ExtractionProblem& problem, const Shrunk& shrunk,
                                  const Deadline& deadline) {
  return Greedy(problem, shrunk, deadline).run();
}

}  // namespace tensormend
