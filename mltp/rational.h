#pragma once

#include <cstdint>
#include <optional>

#include "base/plain_text.h"

namespace tensormend {

/// A fraction in lowest terms. Arithmetic throws IrError rather than overflow.
class Rational {
 public:
  Rational(int64_t numerator = 0, int64_t denominator = 1);

  /// The exact value of `value`, if it fits.
  static std::optional<Rational> exactly(double value);

  [[nodiscard]] int64_t numerator() const { return numerator_; }
  [[nodiscard]] int64_t denominator() const { return denominator_; }
  [[nodiscard]] double to_double() const;

  friend Rational operator+(const Rational& a, const Rational& b);
  friend Rational operator-(const Rational& a, const Rational& b);
  friend Rational operator*(const Rational& a, const Rational& b);
  friend Rational operator/(const Rational& a, const Rational& b);
  bool operator==(const Rational&) const = default;

 private:
  int64_t numerator_;
  int64_t denominator_;
};

PlainText format_as(const Rational& value);

}  // namespace tensormend
