#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>

#include "mutant_generator/bilinear.h"

namespace tensormend {
namespace {

constexpr int64_t kMaxDegrees = 16;
constexpr double kMaxGrowth = 16;

/// Its coefficients, the lowest first.
using Polynomial = std::vector<Rational>;

Polynomial times(const Polynomial& a, const Polynomial& b) {
  Polynomial product(a.size() + b.size() - 1);
  for (size_t i = 0; i < a.size() * b.size(); ++i) {
    Rational& sum = product[i / b.size() + i % b.size()];
    sum = sum + a[i / b.size()] * b[i % b.size()];
  }
  return product;
}

/// The modulus is monic.
Polynomial reduced(Polynomial a, const Polynomial& modulus) {
  for (; a.size() >= modulus.size(); a.pop_back()) {
    for (size_t i = 1; i < modulus.size(); ++i)
      a[a.size() - 1 - i] = a[a.size() - 1 - i] - a.back() * modulus[modulus.size() - 1 - i];
  }
  a.resize(modulus.size() - 1);
  return a;
}

/// One multiplication in the product of two polynomials, by the Chinese remainder theorem. A filter
/// is the transpose of that product, so `share` is the row for its data.
struct Product {
  Polynomial factor;  ///< What it takes of each coefficient. Empty at infinity: the leading one.
  Polynomial share;   ///< What it adds to the result, but for the divisor.
  Rational divisor = 1;

  [[nodiscard]] Rational takes(int64_t degree, int64_t length) const {
    return factor.empty() ? Rational(degree == length - 1 ? 1 : 0) : factor[degree];
  }
};

/// `others` is the product of all other moduli.
void add_products(const Polynomial& modulus, const Polynomial& others, int64_t degrees,
                  std::vector<Product>& products) {
  std::array<Polynomial, 3> factors;  // the residue's two coefficients, and their sum
  for (Polynomial power{1}; std::ssize(factors[0]) < degrees; power = times(power, {0, 1})) {
    power = reduced(power, modulus);
    factors[0].push_back(power.front());
    factors[1].push_back(power.back());
    factors[2].push_back(power.front() + power.back());
  }
  const Polynomial rest = reduced(others, modulus);
  if (modulus.size() == 2) {
    products.emplace_back(factors[0], others, rest[0]);
    return;
  }
  // Modulo x^2 + bx + 1, a residue times its conjugate is a number.
  const Rational& b = modulus[1];
  const Polynomial conjugate{rest[0] - b * rest[1], rest[1] * -1};
  const std::array<Polynomial, 3> residues{{{1, -1}, {-1, -1 - b}, {0, 1}}};
  for (const auto& [factor, residue] : std::views::zip(factors, residues)) {
    products.emplace_back(factor, times(others, reduced(times(residue, conjugate), modulus)),
                          reduced(times(rest, conjugate), modulus)[0]);
  }
}

std::vector<Product> products_modulo(std::span<const Polynomial> moduli, int64_t degrees) {
  const auto all_but = [&](const Polynomial* omitted) {
    Polynomial product{1};
    for (const Polynomial& modulus : moduli)
      product = &modulus == omitted ? product : times(product, modulus);
    return product;
  };
  std::vector<Product> products;
  for (const Polynomial& modulus : moduli)
    add_products(modulus, all_but(&modulus), degrees, products);
  products.push_back({.share = all_but(nullptr)});
  return products;
}

/// Each has the points 0, 1 and -1. Others come with their negatives, since the transforms then
/// share their sums, and have a power of two for a denominator, since floats then hold the
/// matrices.
std::vector<std::vector<Product>> algorithms_for(int64_t degrees) {
  const std::array pool{Rational(2), Rational(1, 2), Rational(3, 2), Rational(3, 4)};
  std::vector<std::vector<Product>> all;
  for (const Shape& quadratics : {Shape{}, Shape{0}, Shape{0, 1}, Shape{0, 1, -1}}) {
    const int64_t points = degrees - 1 - 2 * std::ssize(quadratics);
    for (unsigned chosen = 0; points >= 2 && chosen < 1U << pool.size(); ++chosen) {
      if (std::popcount(chosen) != (points - 2) / 2) continue;
      std::vector<Polynomial> moduli{{0, 1}, {-1, 1}, {1, 1}};
      for (size_t i = 0; i < pool.size(); ++i) {
        if ((chosen >> i & 1) != 0) moduli.insert(moduli.end(), {{pool[i] * -1, 1}, {pool[i], 1}});
      }
      moduli.resize(points);
      for (const int64_t b : quadratics) moduli.push_back({1, b, 1});
      all.push_back(products_modulo(moduli, degrees));
    }
  }
  return all;
}

double growth_of(std::span<const Product> products, int64_t outputs, int64_t taps) {
  const auto squares = [](const Polynomial& row, int64_t length) {
    double sum = row.empty() ? 1 : 0;
    for (const Rational& entry : row | std::views::take(length))
      sum += entry.to_double() * entry.to_double();
    return sum;
  };
  double sum = 0;
  for (const auto& [factor, share, divisor] : products) {
    sum += squares(share, kMaxDegrees) * squares(factor, taps) * squares(factor, outputs) /
           (divisor.to_double() * divisor.to_double());
  }
  return std::sqrt(sum / static_cast<double>(outputs * taps));
}

Bilinear filter_by(std::span<const Product> products, int64_t outputs, int64_t taps,
                   double growth) {
  const int64_t count = std::ssize(products);
  Literal data{.shape = {count, outputs + taps - 1}};
  Literal weights{.shape = {count, taps}};
  Literal output{.shape = {outputs, count}};
  for (const Product& product : products) {
    data.values.append_range(product.share);
    data.values.resize(ceil_div(std::ssize(data.values), data.shape[1]) * data.shape[1]);
    for (int64_t tap = 0; tap < taps; ++tap)
      weights.values.push_back(product.takes(tap, taps) / product.divisor);
  }
  for (int64_t i = 0; i < outputs * count; ++i)
    output.values.push_back(products[i % count].takes(i / count, outputs));
  return {make(data), make(weights), make(output), growth};
}

std::vector<Bilinear> search_filters() {
  std::vector<Bilinear> filters;
  for (int64_t degrees = 3; degrees <= kMaxDegrees; ++degrees) {
    const std::vector<std::vector<Product>> all = algorithms_for(degrees);
    for (int64_t taps = 2; taps < degrees; ++taps) {
      const int64_t outputs = degrees + 1 - taps;
      const auto rank = [&](size_t i) {
        const double growth = growth_of(all[i], outputs, taps);
        return std::tuple(growth > kMaxGrowth, all[i].size(), growth, i);
      };
      const auto [too_rough, products, growth, best] =
          std::ranges::min(std::views::iota(0UZ, all.size()) | std::views::transform(rank));
      if (!too_rough) filters.push_back(filter_by(all[best], outputs, taps, growth));
    }
  }
  std::ranges::stable_sort(filters, {}, &Bilinear::products);
  return filters;
}

}  // namespace

std::span<const Bilinear> fast_filters() {
  static const std::vector<Bilinear> kFilters = search_filters();
  return kFilters;
}

}  // namespace tensormend
