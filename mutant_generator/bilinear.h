#pragma once

#include <functional>
#include <span>

#include "base/array.h"
#include "mltp/tensor.h"

namespace tensormend {

/// A way to compute a small bilinear map with few products: `output * ((weights * w) . (data *
/// x))`.
struct Bilinear {
  Tensor data;  ///< These are literal matrices.
  Tensor weights;
  Tensor output;
  /// By how much it multiplies the rounding error of the plain sums, on random numbers.
  double growth = 1;

  [[nodiscard]] int64_t products() const { return data->shape[0]; }
  [[nodiscard]] int64_t outputs() const { return output->shape[0]; }
  [[nodiscard]] int64_t taps() const { return weights->shape[1]; }
};

/// F(m, r) gives m outputs of a filter of r taps. This has each that float32 can bear, the fewest
/// products first.
///
/// They multiply polynomials modulo small factors. Linear factors alone give Karatsuba's and
/// Toom-Cook's algorithms, with m + r - 1 products. A quadratic one, such as the x^2 + 1 of complex
/// numbers, takes three products for two degrees, and rounds far better than two further points. Of
/// the factors that keep the error in bounds, each has those with the fewest products, and then the
/// least error. Fractions that a float cannot hold are in `weights`, which is applied ahead of
/// time.
std::span<const Bilinear> fast_filters();

/// Seven products of the quarters of two matrices. Quarters are numbered row by row.
const Bilinear& strassen();

/// Whether a program uses that on weights whose channels or filters differ too much in size. Random
/// data does not show it: the error comes with data that is large where weights are small.
bool mixes_unlike_weights(const Tensor& program, const std::function<Array(const Tensor&)>& values);

/// The matrix that applies `a` to the high digit of an index and `b` to the low one.
Tensor kronecker(const Tensor& a, const Tensor& b);

}  // namespace tensormend
