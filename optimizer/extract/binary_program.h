#pragma once

#include <cstddef>
#include <map>

#include <vector>

namespace tensormend {

/// Choose a 0 or 1 for each variable, at the least cost.
struct BinaryProgram {
  /// The sum of the variables, each times its coefficient, is at most `bound`.
  struct Constraint {
    std::map<size_t, double> coefficients;
    double bound = 0;

    Constraint& add(const auto& variables, double coefficient) {
      for (const size_t variable : variables) coefficients[variable] += coefficient;
      return *this;
    }
  };

  Constraint& at_most(double bound) { return constraints.emplace_back(Constraint{.bound = bound}); }

  std::vector<double> costs;  ///< Not negative.
  std::vector<Constraint> constraints;
  std::vector<bool> start;  ///< A solution to begin from.
};

struct BinarySolution {
  std::vector<bool> ones;  ///< Empty if none was found.
  double bound = 0;        ///< No solution costs less.
};

/// The best that HiGHS finds in the time.
BinarySolution solve(const BinaryProgram& program, double seconds);

}  // namespace tensormend
