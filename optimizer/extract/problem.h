#pragma once

#include <cstddef>
#include <limits>
#include <unordered_map>
#include <vector>

namespace tensormend {

/// An e-graph as extraction sees it. E-classes have small numbers, which need not be consecutive.
struct ExtractionProblem {
  struct Option {
    size_t eclass = 0;
    double cost = 0;  ///< Not negative. Infinite for one that must not be chosen.
    std::vector<size_t> children;
    double size = 0;  ///< What it takes of `max_size`.
  };

  std::vector<Option> options;
  std::vector<size_t> roots;
  double max_size = std::numeric_limits<double>::infinity();
};

/// For each e-class that the roots need, the place of its option.
using Choices = std::unordered_map<size_t, size_t>;

/// The sum of a field over the selected options.
double total(const ExtractionProblem& problem, const Choices& choices,
             double ExtractionProblem::Option::* field = &ExtractionProblem::Option::cost);

/// What is left of a problem once all that no best choice needs is dropped.
struct Shrunk {
  /// By e-class, the options that are reachable, can be completed, do not read their own e-class,
  /// and are not dominated by another with fewer children and no more cost or size.
  std::vector<std::vector<size_t>> options;
  std::vector<bool> needed;  ///< By e-class, whether every choice uses it.
  bool feasible = true;

  [[nodiscard]] bool settled(size_t eclass) const {
    return needed[eclass] && options[eclass].size() == 1;
  }
};

Shrunk shrink(const ExtractionProblem& problem);

/// The same choices among fewer e-classes. One that has a single option, and that the options of a
/// single e-class read, becomes a part of those. Options keep their places.
ExtractionProblem contract(ExtractionProblem problem, const Shrunk& shrunk);

struct Walk {
  Choices reached;
  std::vector<size_t> order;                ///< Of the e-classes reached, children first.
  std::vector<std::vector<size_t>> cycles;  ///< The e-classes of some, if there are any.
};

/// Follows `picked`, which has an option for each e-class, from `roots`.
Walk follow(const ExtractionProblem& problem, const std::vector<size_t>& picked,
            const std::vector<size_t>& roots);

}  // namespace tensormend
