#include "optimizer/extract/ilp.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "optimizer/extract/binary_program.h"
#include "optimizer/extract/landmarks.h"

namespace tensormend {
namespace {

using Option = ExtractionProblem::Option;

/// A cycle of e-classes. Not each of them may choose an option that reads the next.
using Cycle = std::vector<size_t>;

/// E-classes whose choices bear on each other.
struct Component {
  std::vector<size_t> classes;
  std::vector<const Cycle*> cycles;
};

class IlpSolver {
 public:
  IlpSolver(const ExtractionProblem& problem, const Shrunk& shrunk,
            const std::vector<size_t>& start)
      : problem_(problem),
        shrunk_(shrunk),
        start_(follow(problem, start, problem.roots).reached),
        picked_(start) {
    for (size_t eclass = 0; eclass < picked_.size(); ++eclass) {
      if (shrunk.settled(eclass)) {
        const Option& only = problem.options[picked_[eclass] = shrunk.options[eclass].front()];
        fixed_cost_ += only.cost;
        fixed_size_ += only.size;
      } else if (!shrunk.options[eclass].empty()) {
        open_.push_back(eclass);
      }
    }
    forbid_short_cycles();
  }

  IlpResult run(const Deadline& deadline) {
    IlpResult result{.bound = fixed_cost_};
    while (true) {
      std::vector<Component> all = components();
      double bound = fixed_cost_;
      for (size_t left = open_.size(); const Component& component : all) {
        // Small ones come first, and leave most of their time to the large.
        const double share =
            static_cast<double>(component.classes.size()) / static_cast<double>(left);
        bound += solve_component(component, deadline.share(std::min(2 * share, 1.0)));
        left -= component.classes.size();
      }
      result.bound = std::max(result.bound, bound);
      Walk walk = follow(problem_, picked_, problem_.roots);
      const bool fits = total(problem_, walk.reached, &Option::size) <= problem_.max_size;
      if (walk.cycles.empty() && fits) return {std::move(walk.reached), result.bound};
      const size_t known = cycles_.size();
      cycles_.insert_range(walk.cycles);
      const bool learnt = cycles_.size() > known || (!fits && !std::exchange(bound_size_, true));
      if (!learnt || deadline.passed()) return result;
    }
  }

 private:
  [[nodiscard]] bool reads(size_t option, size_t eclass) const {
    return std::ranges::contains(problem_.options[option].children, eclass);
  }

  /// A view and its inverse make a cycle of two, and there are too many to meet one at a time.
  void forbid_short_cycles() {
    for (const size_t eclass : open_) {
      for (const size_t option : shrunk_.options[eclass]) {
        for (const size_t child : problem_.options[option].children) {
          const auto reads_back = [&](size_t other) { return reads(other, eclass); };
          if (std::ranges::none_of(shrunk_.options[child], reads_back)) continue;
          cycles_.insert({std::min(eclass, child), std::max(eclass, child)});
        }
      }
    }
  }

  [[nodiscard]] std::vector<Component> components() const {
    std::vector<size_t> leader(std::from_range, std::views::iota(size_t{0}, picked_.size()));
    const auto find = [&](size_t i) {
      while (leader[i] != i) i = leader[i] = leader[leader[i]];
      return i;
    };
    for (const size_t eclass : open_) {
      if (bound_size_) leader[find(eclass)] = find(open_.front());
      for (const size_t option : shrunk_.options[eclass]) {
        for (const size_t child : problem_.options[option].children) {
          if (!shrunk_.needed[child]) leader[find(child)] = find(eclass);
        }
      }
    }
    for (const Cycle& cycle : cycles_) {
      for (const size_t eclass : cycle) leader[find(eclass)] = find(cycle.front());
    }
    std::map<size_t, Component> by_leader;
    for (const size_t eclass : open_) by_leader[find(eclass)].classes.push_back(eclass);
    for (const Cycle& cycle : cycles_) by_leader[find(cycle.front())].cycles.push_back(&cycle);
    std::vector<Component> all(std::from_range, std::views::values(by_leader));
    std::erase_if(all, [](const Component& c) { return c.classes.empty(); });
    std::ranges::stable_sort(all, {}, [](const Component& c) { return c.classes.size(); });
    return all;
  }

  /// Updates the component's picks, and returns a bound on its cost.
  double solve_component(const Component& component, const Deadline& deadline) {
    const auto key = std::tuple(component.classes, component.cycles.size(), bound_size_);
    if (bounds_.contains(key)) return bounds_.at(key);
    std::map<size_t, size_t> variable_of;  // by option
    BinaryProgram program;
    for (const size_t eclass : component.classes) {
      for (const size_t option : shrunk_.options[eclass]) {
        variable_of[option] = program.costs.size();
        program.costs.push_back(problem_.options[option].cost);
        program.start.push_back(start_.contains(eclass) && start_.at(eclass) == option);
      }
    }
    constrain(component, variable_of, program);
    if (!landmarks_.contains(component.classes))
      landmarks_[component.classes] =
          find_landmarks(problem_, shrunk_, component.classes, deadline.share(0.4));
    const Landmarks& landmarks = landmarks_.at(component.classes);
    for (const std::vector<size_t>& set : landmarks.sets) {
      BinaryProgram::Constraint& row = program.at_most(-1);
      for (const size_t option : set) row.coefficients[variable_of.at(option)] = -1;
    }
    const BinarySolution solution = solve(program, deadline.remaining());
    for (const auto& [option, variable] : variable_of) {
      const bool chosen = solution.ones.empty() ? program.start[variable] : solution.ones[variable];
      if (chosen) picked_[problem_.options[option].eclass] = option;
    }
    return bounds_[key] = std::max(solution.bound, landmarks.bound);
  }

  void constrain(const Component& component, const std::map<size_t, size_t>& variable_of,
                 BinaryProgram& program) const {
    const auto variables = [&](size_t eclass, std::optional<size_t> child = std::nullopt) {
      std::vector<size_t> all;
      for (const size_t option : shrunk_.options[eclass]) {
        if (!child || reads(option, *child)) all.push_back(variable_of.at(option));
      }
      return all;
    };
    for (const size_t eclass : component.classes) {
      program.at_most(1).add(variables(eclass), 1);
      if (shrunk_.needed[eclass]) program.at_most(-1).add(variables(eclass), -1);
      std::set<size_t> children;
      for (const size_t option : shrunk_.options[eclass])
        children.insert_range(problem_.options[option].children);
      // Summing the options that share a child gives a tighter bound than a row for each.
      for (const size_t child : children) {
        if (shrunk_.needed[child]) continue;
        program.at_most(0).add(variables(eclass, child), 1).add(variables(child), -1);
      }
    }
    for (const Cycle* cycle : component.cycles) {
      BinaryProgram::Constraint& row = program.at_most(-1);
      for (size_t i = 0; i < cycle->size(); ++i) {
        if (shrunk_.settled((*cycle)[i])) continue;
        row.add(variables((*cycle)[i], (*cycle)[(i + 1) % cycle->size()]), 1).bound += 1;
      }
    }
    if (!bound_size_) return;
    BinaryProgram::Constraint& row = program.at_most(problem_.max_size - fixed_size_);
    for (const auto& [option, variable] : variable_of) {
      if (const double size = problem_.options[option].size; size != 0)
        row.coefficients[variable] = size;
    }
  }

  const ExtractionProblem& problem_;
  const Shrunk& shrunk_;
  Choices start_;
  std::vector<size_t> picked_;
  std::vector<size_t> open_;
  double fixed_cost_ = 0;
  double fixed_size_ = 0;
  std::set<Cycle> cycles_;
  bool bound_size_ = false;
  std::map<std::vector<size_t>, Landmarks> landmarks_;                      // by component
  std::map<std::tuple<std::vector<size_t>, size_t, bool>, double> bounds_;  // of solved components
};

}  // namespace

IlpResult solve_ilp(const ExtractionProblem& problem, const Shrunk& shrunk,
                    const std::vector<size_t>& start, const Deadline& deadline) {
  return IlpSolver(problem, shrunk, start).run(deadline);
}

}  // namespace tensormend
