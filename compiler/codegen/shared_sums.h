#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tensormend::native {

/// A matrix times a vector, with each sum that several rows need computed once. Toom-Cook's points
/// come as p and -p, so its transforms take about half the operations:
///
///     y0 = a + b + 2c        s = a + 2c
///     y1 = a - b + 2c   ->   y0 = s + b, y1 = s - b
///
/// The *variables* are the vector's elements, and then the shared sums.
struct SharedSums {
  struct Term {
    size_t variable;
    double coefficient;
  };
  using Sum = std::vector<Term>;

  /// The matrix is in row-major order.
  static SharedSums of(std::span<const double> matrix, size_t columns);

  std::vector<Sum> shared;  ///< Each is over the variables before it.
  std::vector<Sum> rows;
};

}  // namespace tensormend::native
