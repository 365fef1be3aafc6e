#pragma once

#include <cstdint>

#include "mltp/rational.h"

namespace tensormend {

/// A prime near 2^61 of no special form. In a Mersenne prime small powers of two would collide.
inline constexpr uint64_t kPrime = 2251055966718256967;

/// A number modulo kPrime.
class Residue {
 public:
  constexpr Residue() = default;
  constexpr explicit Residue(__uint128_t value) : value_(static_cast<uint64_t>(value % kPrime)) {}

  static Residue of(const Rational& value) {
    const Residue numerator(static_cast<__uint128_t>(value.numerator() + 2 * __int128_t{kPrime}));
    if (value.denominator() == 1) return numerator;
    return numerator * Residue(static_cast<__uint128_t>(value.denominator())).inverse();
  }

  [[nodiscard]] constexpr uint64_t value() const { return value_; }

  /// By Fermat's little theorem.
  [[nodiscard]] constexpr Residue inverse() const {
    Residue result(1);
    Residue square = *this;
    for (uint64_t exponent = kPrime - 2; exponent != 0; exponent /= 2) {
      if (exponent % 2 == 1) result = result * square;
      square = square * square;
    }
    return result;
  }

  friend constexpr Residue operator+(Residue a, Residue b) { return Residue(a.value_ + b.value_); }
  friend constexpr Residue operator*(Residue a, Residue b) {
    return Residue(__uint128_t{a.value_} * b.value_);
  }
  bool operator==(const Residue&) const = default;

 private:
  uint64_t value_ = 0;
};

/// A sum of products that is divided by the prime only once, at the end.
class ResidueSum {
 public:
  void add_product(Residue a, Residue b) { add(__uint128_t{a.value()} * b.value()); }
  /// The sum of up to `kProductsAtOnce` products.
  void add(__uint128_t term) {
    sum_ += term;
    if (sum_ >= kLimit) sum_ -= kLimit;
  }
  [[nodiscard]] Residue total() const { return Residue(sum_); }

  static constexpr size_t kProductsAtOnce = 32;

 private:
  /// A multiple of the prime. The sum stays under it, so another such can be added without
  /// overflow.
  static constexpr __uint128_t kLimit = __uint128_t{kPrime} << 66;
  static_assert(kProductsAtOnce * __uint128_t{kPrime} * kPrime <= kLimit);

  __uint128_t sum_ = 0;
};

}  // namespace tensormend
