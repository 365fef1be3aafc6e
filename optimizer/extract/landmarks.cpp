#include "optimizer/extract/landmarks.h"

#include <algorithm>
#include <limits>
#include <queue>
#include <ranges>
#include <utility>

namespace tensormend {
namespace {

constexpr size_t kNoChild = std::numeric_limits<size_t>::max();
constexpr double kNothing = 1e-12;

/// E-classes and options go by their place here.
class Cutter {
 public:
  Cutter(const ExtractionProblem& problem, const Shrunk& shrunk, std::span<const size_t> classes)
      : classes_(classes.size()) {
    std::unordered_map<size_t, size_t> place;
    for (const size_t eclass : classes) place.emplace(eclass, place.size());
    for (const size_t eclass : classes) {
      if (shrunk.needed[eclass]) goals_.push_back(place.at(eclass));
      for (const size_t option : shrunk.options[eclass]) {
        Step step{
            .option = option, .eclass = place.at(eclass), .cost = problem.options[option].cost};
        for (const size_t child : problem.options[option].children) {
          if (!place.contains(child)) continue;
          classes_[place.at(child)].readers.push_back(steps_.size());
          ++step.children;
        }
        classes_[step.eclass].makers.push_back(steps_.size());
        steps_.push_back(step);
      }
    }
  }

  Landmarks run(const Deadline& deadline) {
    Landmarks found;
    while (!goals_.empty() && !deadline.passed()) {
      find_dearest_paths();
      const size_t goal = std::ranges::max(goals_, {}, [&](size_t i) { return classes_[i].path; });
      if (classes_[goal].path <= kNothing) break;
      const std::vector<size_t> cut = cut_before(goal);
      if (cut.empty()) break;
      const double least =
          std::ranges::min(cut | std::views::transform([&](size_t i) { return steps_[i].cost; }));
      found.bound += least;
      std::vector<size_t>& set = found.sets.emplace_back();
      for (const size_t i : cut) {
        steps_[i].cost -= least;
        set.push_back(steps_[i].option);
      }
    }
    return found;
  }

 private:
  struct Step {
    size_t option;
    size_t eclass;
    double cost;  // what no landmark has claimed yet
    size_t children = 0;
    size_t waiting = 0;
    size_t dearest = kNoChild;
  };
  struct Class {
    std::vector<size_t> makers;
    std::vector<size_t> readers;
    double path = 0;  // the least cost of its dearest path to a leaf
  };

  void find_dearest_paths() {
    std::priority_queue<std::pair<double, size_t>, std::vector<std::pair<double, size_t>>,
                        std::greater<>>
        queue;
    const auto reach = [&](size_t eclass, double path) {
      if (path < classes_[eclass].path) queue.emplace(classes_[eclass].path = path, eclass);
    };
    for (Class& eclass : classes_) eclass.path = std::numeric_limits<double>::infinity();
    for (Step& step : steps_) {
      step.waiting = step.children;
      if (step.children == 0) reach(step.eclass, step.cost);
    }
    while (!queue.empty()) {
      const auto [path, eclass] = queue.top();
      queue.pop();
      if (path > classes_[eclass].path) continue;
      for (const size_t reader : classes_[eclass].readers) {
        Step& step = steps_[reader];
        step.dearest = eclass;
        if (--step.waiting == 0) reach(step.eclass, path + step.cost);
      }
    }
  }

  /// The steps that enter the zone from which `goal` is free, and can be reached outside it.
  [[nodiscard]] std::vector<size_t> cut_before(size_t goal) const {
    std::vector<bool> in_zone(classes_.size());
    in_zone[goal] = true;
    for (std::vector pending{goal}; !pending.empty();) {
      const size_t eclass = pending.back();
      pending.pop_back();
      for (const size_t maker : classes_[eclass].makers) {
        const Step& step = steps_[maker];
        if (step.cost > kNothing || step.dearest == kNoChild || in_zone[step.dearest]) continue;
        in_zone[pending.emplace_back(step.dearest)] = true;
      }
    }
    std::vector<size_t> cut;
    std::vector<bool> reached(classes_.size());
    std::vector pending(std::from_range,
                        std::views::iota(size_t{0}, steps_.size()) |
                            std::views::filter([&](size_t i) { return steps_[i].children == 0; }));
    while (!pending.empty()) {
      const size_t eclass = steps_[pending.back()].eclass;
      if (in_zone[eclass]) cut.push_back(pending.back());
      pending.pop_back();
      if (in_zone[eclass] || reached[eclass]) continue;
      reached[eclass] = true;
      for (const size_t reader : classes_[eclass].readers) {
        if (steps_[reader].dearest == eclass) pending.push_back(reader);
      }
    }
    std::ranges::sort(cut);
    cut.erase(std::ranges::unique(cut).begin(), cut.end());
    return cut;
  }

  std::vector<Class> classes_;
  std::vector<Step> steps_;
  std::vector<size_t> goals_;
};

}  // namespace

Landmarks find_landmarks(const ExtractionProblem& problem, const Shrunk& shrunk,
                         std::span<const size_t> classes, const Deadline& deadline) {
  return Cutter(problem, shrunk, classes).run(deadline);
}

}  // namespace tensormend
