#pragma once

#include "mltp/index.h"

// The inside of `Index`, for the files that implement it.

namespace tensormend {

struct IndexAlgebra {
  using Atom = Index::Atom;
  using Factors = std::vector<std::shared_ptr<const Atom>>;

  /// The number radix * high + low.
  struct Digits {
    int64_t radix;
    Index high;
    Index low;
  };

  static std::strong_ordering compare(const Atom& a, const Atom& b);
  static Index of(Atom atom);
  static Index of(const Index::Multiple& multiple) { return {0, {multiple}}; }
  static Index plain_sum(const Index& a, const Index& b);
  /// c * (x % d) + c * d * (x / d) = c * x
  static Index rejoin_digits(Index sum);
  /// Puts `leaf(atom)` for each atom for which that gives something, and simplifies the rest anew.
  template <class Leaf>
  static Index rebuilt(const Index& index, const Leaf& leaf);
  /// Moves all that is plainly a multiple of `radix` into the high digit.
  static Digits split(const Index& a, int64_t radix);
  /// A split by a proper factor of `divisor` that leaves the low digit under the radix.
  static std::optional<Digits> split_by_factor(const Index& a, int64_t divisor);

  /// An atom itself, or those of a product. One with variables comes first.
  static Factors factors_of(const std::shared_ptr<const Atom>& atom);
  static Index product_of(Factors factors);
  /// High and low such that a = high * product + low, with all terms in `high` that can be.
  static std::pair<Index, Index> split(const Index& a, const Factors& product);
};

/// No extent or offset of a real tensor passes `kMaxInteger`, so a bound on one can stop there.
inline int64_t saturated(__int128_t value) {
  return static_cast<int64_t>(value > kMaxInteger    ? kMaxInteger
                              : value < -kMaxInteger ? -kMaxInteger
                                                     : value);
}

}  // namespace tensormend
