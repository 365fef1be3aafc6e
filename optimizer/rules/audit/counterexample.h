#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/rules/audit/smt.h"
#include "optimizer/rules/cases.h"

namespace tensormend {

/// A case with a value for each symbol.
struct Instance {
  /// Empty if the IR cannot hold it.
  static std::optional<Instance> of(const Case& subject, Substitution values);

  /// The values of attributes and symbols, less those that the variables' shapes show.
  [[nodiscard]] std::map<std::string, std::string> parameters() const;

  Case origin;
  Substitution values;
  std::vector<Tensor> variables;
  std::vector<Tensor> left;
  std::vector<Tensor> right;
};

/// An instance whose two sides the float64 evaluator has shown to differ.
struct Counterexample {
  Instance instance;
  size_t result = 0;  ///< Which pair of results differs. If in shape, the rest is empty.
  /// Row-major, by variable. Left out for one that is too large to read.
  std::map<std::string, std::vector<double>> elements;
  Position position;
  std::array<double, 2> results{};

  [[nodiscard]] bool in_shape() const {
    return instance.left[result]->shape != instance.right[result]->shape;
  }
};

/// Linear sides are compared exactly, and others on `trials` sets of random numbers.
std::optional<Counterexample> find_difference(const Instance& instance, int trials);

/// An instance that is wrong on part of its output only.
struct PartialFault {
  Instance instance;
  size_t result = 0;
  std::vector<Box> wrong;
  double share = 0;
  Tensor correction;  ///< The right side, patched with the left. It has been checked.
};

/// The smallest counterexample is often all border, so this looks at a roomier one.
std::optional<PartialFault> find_partial_fault(const Counterexample& example, Smt& smt);

}  // namespace tensormend
