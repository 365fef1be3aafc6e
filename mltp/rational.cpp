#include "mltp/rational.h"

#include <cmath>
#include <numeric>

#include "base/integer.h"

namespace tensormend {

Rational::Rational(int64_t numerator, int64_t denominator) {
  if (denominator == 0) throw IrError("division by zero");
  const int64_t common = std::gcd(numerator, denominator) * (denominator < 0 ? -1 : 1);
  numerator_ = numerator / common;
  denominator_ = denominator / common;
}

std::optional<Rational> Rational::exactly(double value) {
  constexpr int kBits = 60;
  for (int shift = 0; shift <= kBits; ++shift) {
    const double scaled = std::ldexp(value, shift);
    if (!(std::abs(scaled) <= std::ldexp(1.0, kBits))) break;
    if (scaled == std::trunc(scaled)) {
      return Rational(static_cast<int64_t>(scaled), int64_t{1} << shift);
    }
  }
  return std::nullopt;
}

double Rational::to_double() const {
  return static_cast<double>(numerator_) / static_cast<double>(denominator_);
}

Rational operator+(const Rational& a, const Rational& b) {
  return {checked_add(checked_mul(a.numerator_, b.denominator_),
                      checked_mul(b.numerator_, a.denominator_)),
          checked_mul(a.denominator_, b.denominator_)};
}

Rational operator-(const Rational& a, const Rational& b) { return a + b * -1; }

Rational operator*(const Rational& a, const Rational& b) {
  return {checked_mul(a.numerator_, b.numerator_), checked_mul(a.denominator_, b.denominator_)};
}

Rational operator/(const Rational& a, const Rational& b) {
  return a * Rational(b.denominator_, b.numerator_);
}

PlainText format_as(const Rational& value) {
  if (value.denominator() == 1) return {fmt::to_string(value.numerator())};
  return {fmt::format("{}/{}", value.numerator(), value.denominator())};
}

}  // namespace tensormend
