#pragma once

#include <cstdint>

#include "base/error.h"

namespace tensormend {

/// Division that rounds down. The divisor is positive.
constexpr int64_t floor_div(int64_t a, int64_t divisor) {
  return a / divisor - (a % divisor < 0 ? 1 : 0);
}

/// The remainder of `floor_div`, which is never negative.
constexpr int64_t floor_mod(int64_t a, int64_t divisor) {
  return a % divisor + (a % divisor < 0 ? divisor : 0);
}

constexpr int64_t ceil_div(int64_t a, int64_t divisor) { return -floor_div(-a, divisor); }

/// Checked results stay under this, so that negating or subtracting them cannot overflow.
inline constexpr int64_t kMaxInteger = int64_t{1} << 61;

inline int64_t checked(__int128_t value) {
  if (value > kMaxInteger || value < -kMaxInteger) throw IrError("a number is too large");
  return static_cast<int64_t>(value);
}

inline int64_t checked_add(int64_t a, int64_t b) { return checked(__int128_t{a} + b); }
inline int64_t checked_mul(int64_t a, int64_t b) { return checked(__int128_t{a} * b); }

}  // namespace tensormend
