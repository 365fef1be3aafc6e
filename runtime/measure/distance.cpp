#include "runtime/measure/distance.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

namespace tensormend {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `Array::at`, without its call for the usual type.
double element(const Array& array, int64_t i) {
  if (array.type != ElementType::Float) return array.at(i);
  float value = 0;
  std::memcpy(&value, &array.bytes[i * sizeof(float)], sizeof(float));
  return value;
}

/// Returns the magnitude from which elements of `expected` are sentinels, such as the -1e9 of a
/// suppressed logit, or infinity if it has none. Sentinels are at least 4096, and a factor of 64
/// separates them from the other non-zero elements.
double find_sentinel_threshold(const Array& expected) {
  constexpr int kMinExponent = 12;
  constexpr int kMinGap = 6;
  std::bitset<std::numeric_limits<double>::max_exponent> has_exponent;
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    const double magnitude = std::abs(element(expected, i));
    if (magnitude > 0 && magnitude < kInfinity)
      has_exponent.set(magnitude < 2 ? 0 : std::ilogb(magnitude));
  }
  std::optional<int> previous;
  for (int exponent = 0; std::cmp_less(exponent, has_exponent.size()); ++exponent) {
    if (!has_exponent[exponent]) continue;
    if (previous && exponent >= kMinExponent && exponent - *previous > kMinGap)
      return std::ldexp(1, exponent);
    previous = exponent;
  }
  return kInfinity;
}

struct ErrorSums {
  void add(double actual, double expected, int64_t offset) {
    const double error = std::abs(actual - expected);
    error_squares += static_cast<long double>(error) * error;
    squares += static_cast<long double>(expected) * expected;
    max_magnitude = std::max(max_magnitude, std::abs(expected));
    if (error <= max_error) return;
    max_error = error;
    worst_offset = offset;
  }

  [[nodiscard]] Distance to_distance(const Shape& shape) const {
    if (max_error == 0) return {};
    return {.norm = static_cast<double>(std::sqrt(error_squares / squares)),
            .peak = max_error / max_magnitude,
            .position = position_at(worst_offset, shape)};
  }

  long double error_squares = 0;
  long double squares = 0;
  double max_error = 0;
  double max_magnitude = 0;
  int64_t worst_offset = 0;
};

Distance distance_of(const Array& actual, const Array& expected) {
  if (actual.type != expected.type || actual.shape != expected.shape) return {kInfinity, kInfinity};
  if (!is_floating(expected.type)) {
    const auto [other, place] = std::ranges::mismatch(actual.bytes, expected.bytes);
    if (other == actual.bytes.end() && place == expected.bytes.end()) return {};
    if (!expected.numeric()) return {kInfinity, kInfinity};
    const int64_t offset =
        (place - expected.bytes.begin()) / static_cast<int64_t>(size_of(expected.type));
    return {.norm = kInfinity, .peak = kInfinity, .position = position_at(offset, expected.shape)};
  }
  const double threshold = find_sentinel_threshold(expected);
  std::array<ErrorSums, 2> tiers{};  // of the ordinary elements, and of the sentinels
  bool any_finite = false;
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    const double a = element(actual, i);
    const double e = element(expected, i);
    if (!std::isfinite(e) && (a == e || (std::isnan(a) && std::isnan(e)))) continue;
    if (!std::isfinite(a) || !std::isfinite(e)) {
      return {.norm = kInfinity, .peak = kInfinity, .position = position_at(i, expected.shape)};
    }
    any_finite = true;
    tiers[std::abs(e) >= threshold ? 1 : 0].add(a, e, i);
  }
  Distance worst = std::ranges::max(tiers[0].to_distance(expected.shape),
                                    tiers[1].to_distance(expected.shape), {}, &Distance::severity);
  worst.vacuous = !any_finite && expected.size() > 0;
  return worst;
}

}  // namespace

Distance distance(std::span<const Array> actual, std::span<const Array> expected) {
  if (actual.size() != expected.size()) return {kInfinity, kInfinity};
  Distance worst;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Distance next = distance_of(actual[i], expected[i]);
    if (next.severity() > worst.severity()) {
      worst.output = i;
      worst.position = next.position;
    }
    worst.norm = std::max(worst.norm, next.norm);
    worst.peak = std::max(worst.peak, next.peak);
    worst.vacuous = worst.vacuous || next.vacuous;
  }
  return worst;
}

}  // namespace tensormend
