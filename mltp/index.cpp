#include "mltp/index.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "mltp/index_algebra.h"

namespace tensormend {

using Atom = Index::Atom;
using Kind = Atom::Kind;

namespace {

uint64_t bit_of(size_t id) { return uint64_t{1} << std::min<size_t>(id, 63); }

/// The quotient, if the range leaves only one.
std::optional<int64_t> fixed_quotient(const Index& a, int64_t divisor) {
  const int64_t quotient = floor_div(a.range().min, divisor);
  if (quotient != floor_div(a.range().max, divisor)) return std::nullopt;
  return quotient;
}

/// The atom of an index that is one atom plus a constant.
const Atom* lone_atom(const Index& a, Kind kind) {
  if (a.multiples().size() != 1) return nullptr;
  const auto& [coefficient, atom] = a.multiples().front();
  return coefficient == 1 && atom->kind == kind ? atom.get() : nullptr;
}

void require_positive(int64_t divisor) {
  if (divisor <= 0) throw IrError("an index is divided by {}, which is not positive", divisor);
}

}  // namespace

std::strong_ordering IndexAlgebra::compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (const auto order = a.kind <=> b.kind; order != 0) return order;
  if (const auto order = a.number <=> b.number; order != 0) return order;
  if (a.kind == Kind::Variable || a.kind == Kind::Symbol) {
    if (const auto order = a.range <=> b.range; order != 0 || !(a.dynamic || b.dynamic))
      return order;
  }
  if (const auto order = a.left <=> b.left; order != 0) return order;
  if (a.kind == Kind::Ratio || a.kind == Kind::Modulus) return a.divisor <=> b.divisor;
  return a.kind == Kind::Remainder ? std::strong_ordering::equal : a.right <=> b.right;
}

Index IndexAlgebra::of(Atom atom) {
  if (atom.range.min == atom.range.max) return atom.range.min;
  atom.variables |= atom.left.variables() | atom.right.variables();
  for (const Index* part : {&atom.left, &atom.right, &atom.divisor}) {
    atom.dynamic |= part->dynamic();
    for (const Index::Multiple& inner : part->multiples_)
      atom.depth = std::max(atom.depth, inner.atom->depth + 1);
  }
  return {0, {{1, std::make_shared<const Atom>(std::move(atom))}}};
}

Index IndexAlgebra::plain_sum(const Index& a, const Index& b) {
  std::vector<Index::Multiple> sum;
  sum.reserve(a.multiples_.size() + b.multiples_.size());
  auto left = a.multiples_.begin();
  for (const Index::Multiple& right : b.multiples_) {
    while (left != a.multiples_.end() && compare(*left->atom, *right.atom) < 0) {
      sum.push_back(*left++);
    }
    int64_t coefficient = right.coefficient;
    if (left != a.multiples_.end() && compare(*left->atom, *right.atom) == 0) {
      coefficient = checked_add(coefficient, left++->coefficient);
    }
    if (coefficient != 0) sum.push_back({coefficient, right.atom});
  }
  sum.insert(sum.end(), left, a.multiples_.end());
  return {checked_add(a.constant_, b.constant_), std::move(sum)};
}

Index IndexAlgebra::rejoin_digits(Index sum) {
  for (const Index::Multiple& multiple : sum.multiples_) {
    const bool scaled = multiple.atom->kind == Kind::Product;
    const Atom& digit = scaled ? atom_of(multiple.atom->left) : *multiple.atom;
    if (digit.kind != Kind::Remainder && digit.kind != Kind::Modulus) continue;
    const Index scale = (scaled ? multiple.atom->right : Index(1)) * multiple.coefficient;
    const Index radix = digit.kind == Kind::Modulus ? digit.divisor : Index(digit.number);
    const Index high = digit.right * (radix * scale);
    const Index rest = plain_sum(sum, -high);
    if (rest.multiples_.size() + high.multiples_.size() != sum.multiples_.size()) continue;
    return plain_sum(rest, of({-multiple.coefficient, multiple.atom})) + digit.left * scale;
  }
  return sum;
}

IndexAlgebra::Digits IndexAlgebra::split(const Index& a, int64_t radix) {
  std::vector<Index::Multiple> high;
  std::vector<Index::Multiple> low;
  for (const auto& [coefficient, atom] : a.multiples_) {
    if (coefficient % radix == 0) {
      high.push_back({coefficient / radix, atom});
    } else {
      low.push_back({coefficient, atom});
    }
  }
  Digits digits{.radix = radix,
                .high = {floor_div(a.constant_, radix), std::move(high)},
                .low = {floor_mod(a.constant_, radix), std::move(low)}};
  if (const auto carry = fixed_quotient(digits.low, radix); carry && *carry != 0) {
    digits.high = digits.high + *carry;
    digits.low = digits.low - *carry * radix;
  }
  return digits;
}

std::optional<IndexAlgebra::Digits> IndexAlgebra::split_by_factor(const Index& a, int64_t divisor) {
  for (const Index::Multiple& multiple : a.multiples_) {
    const int64_t radix = std::gcd(multiple.coefficient, divisor);
    if (radix == 1 || radix == divisor) continue;
    if (Digits digits = split(a, radix); fixed_quotient(digits.low, radix)) return digits;
  }
  return std::nullopt;
}

template <class Leaf>
Index IndexAlgebra::rebuilt(const Index& index, const Leaf& leaf) {
  const auto value_of = [&](const std::shared_ptr<const Atom>& atom) -> Index {
    if (std::optional<Index> known = leaf(atom)) return std::move(*known);
    const Index left = rebuilt(atom->left, leaf);
    const bool two =
        atom->kind == Kind::Minimum || atom->kind == Kind::Maximum || atom->kind == Kind::Product;
    const Index right = rebuilt(two ? atom->right : atom->divisor, leaf);
    if (left == atom->left && right == (two ? atom->right : atom->divisor)) return of({1, atom});
    switch (atom->kind) {
      case Kind::Quotient:
        return left / atom->number;
      case Kind::Remainder:
        return left % atom->number;
      case Kind::Minimum:
        return minimum(left, right);
      case Kind::Maximum:
        return maximum(left, right);
      case Kind::Defined:
        return as_extent(left);
      case Kind::Product:
        return left * right;
      case Kind::Ratio:
        return left / right;
      case Kind::Modulus:
        return left % right;
      case Kind::Variable:
      case Kind::Symbol:
        break;
    }
    std::unreachable();
  };
  Index sum = index.constant_;
  for (const auto& [coefficient, atom] : index.multiples_)
    sum = plain_sum(sum, value_of(atom) * coefficient);
  return rejoin_digits(std::move(sum));
}

Index::Index(int64_t constant)
    : constant_(checked(constant)), range_{.min = constant, .max = constant} {}

Index::Index(int64_t constant, std::vector<Multiple> multiples)
    : constant_(constant), multiples_(std::move(multiples)) {
  for (const Multiple& multiple : multiples_) {
    variables_ |= multiple.atom->variables;
    dynamic_ |= multiple.atom->dynamic;
  }
  const auto narrow = dynamic_ ? saturated : checked;
  __int128_t least = constant;
  __int128_t most = constant;
  for (const auto& [coefficient, atom] : multiples_) {
    const int64_t first = narrow(__int128_t{coefficient} * atom->range.min);
    const int64_t last = narrow(__int128_t{coefficient} * atom->range.max);
    least += std::min(first, last);
    most += std::max(first, last);
  }
  range_ = {.min = narrow(least), .max = narrow(most)};
}

Index Index::variable(size_t id, const Index& extent) {
  const Index bound = as_extent(extent);
  return IndexAlgebra::of(Atom{.kind = Kind::Variable,
                               .number = static_cast<int64_t>(id),
                               .left = bound.is_constant() ? Index() : bound,
                               .range = {.min = 0, .max = bound.range().max - 1},
                               .variables = bit_of(id)});
}

int64_t Index::fixed() const {
  if (!is_constant()) throw IrError("needs a static extent, not {}", *this);
  return constant_;
}

bool Index::mentions(size_t id) const { return (variables_ & bit_of(id)) != 0; }

int64_t Index::coefficient(size_t id) const {
  for (const auto& [coefficient, atom] : multiples_) {
    if (atom->kind == Kind::Variable && std::cmp_equal(atom->number, id)) return coefficient;
  }
  return 0;
}

bool Index::is_affine_in(size_t id) const {
  return std::ranges::all_of(multiples_, [&](const Multiple& multiple) {
    return multiple.atom->kind == Kind::Variable || (multiple.atom->variables & bit_of(id)) == 0;
  });
}

int64_t Index::evaluate(std::span<const int64_t> values) const {
  const auto value_of = [&](const Atom& atom) {
    switch (atom.kind) {
      case Kind::Variable:
        return values[atom.number];
      case Kind::Quotient:
        return floor_div(atom.left.evaluate(values), atom.number);
      case Kind::Remainder:
        return floor_mod(atom.left.evaluate(values), atom.number);
      case Kind::Minimum:
        return std::min(atom.left.evaluate(values), atom.right.evaluate(values));
      case Kind::Maximum:
        return std::max(atom.left.evaluate(values), atom.right.evaluate(values));
      case Kind::Symbol:
        return atom.right.constant();
      case Kind::Defined:
        return atom.left.typical();
      case Kind::Product:
        return checked_mul(atom.left.evaluate(values), atom.right.typical());
      case Kind::Ratio:
        return floor_div(atom.left.evaluate(values), atom.divisor.typical());
      case Kind::Modulus:
        return floor_mod(atom.left.evaluate(values), atom.divisor.typical());
    }
    std::unreachable();
  };
  int64_t sum = constant_;
  for (const auto& [coefficient, atom] : multiples_) sum += coefficient * value_of(*atom);
  return sum;
}

Index Index::substitute(std::span<const Index> values) const {
  return IndexAlgebra::rebuilt(*this, [&](const auto& atom) -> std::optional<Index> {
    if (atom->variables == 0) return IndexAlgebra::of({1, atom});
    if (atom->kind == Kind::Variable) return values[atom->number];
    return std::nullopt;
  });
}

Index Index::bind(const Binding& symbols) const {
  return IndexAlgebra::rebuilt(*this, [&](const auto& atom) -> std::optional<Index> {
    Index itself = IndexAlgebra::of({1, atom});
    if (const auto bound = symbols.find(itself); bound != symbols.end()) return bound->second;
    if (!atom->dynamic || atom->kind == Kind::Symbol) return itself;
    if (atom->kind == Kind::Variable) return variable(atom->number, atom->left.bind(symbols));
    return std::nullopt;
  });
}

Index operator+(const Index& a, const Index& b) {
  return IndexAlgebra::rejoin_digits(IndexAlgebra::plain_sum(a, b));
}

Index operator*(const Index& a, int64_t factor) {
  if (factor == 0) return 0;
  std::vector<Index::Multiple> multiples = a.multiples_;
  for (auto& multiple : multiples) multiple.coefficient = checked_mul(multiple.coefficient, factor);
  return {checked_mul(a.constant_, factor), std::move(multiples)};
}

Index operator/(const Index& a, int64_t divisor) {
  require_positive(divisor);
  const auto [radix, whole, rest] = IndexAlgebra::split(a, divisor);
  if (fixed_quotient(rest, divisor)) return whole;
  // (g * high + low) / (g * k) = high / k
  if (const auto digits = IndexAlgebra::split_by_factor(rest, divisor)) {
    return whole + digits->high / (divisor / digits->radix);
  }
  // (x / b + c) / d = (x + b * c) / (b * d)
  if (const Atom* inner = lone_atom(rest, Kind::Quotient)) {
    return whole + (inner->left + Index(rest.constant()) * inner->number) /
                       checked_mul(inner->number, divisor);
  }
  // (x % (d * k)) / d = (x / d) % k
  if (const Atom* inner = lone_atom(rest, Kind::Remainder);
      inner != nullptr && rest.constant() == 0 && inner->number % divisor == 0) {
    return whole + inner->left / divisor % (inner->number / divisor);
  }
  const Range range{.min = floor_div(rest.range().min, divisor),
                    .max = floor_div(rest.range().max, divisor)};
  return whole + IndexAlgebra::of(
                     Atom{.kind = Kind::Quotient, .number = divisor, .left = rest, .range = range});
}

Index operator%(const Index& a, int64_t divisor) {
  require_positive(divisor);
  Index rest = IndexAlgebra::split(a, divisor).low;
  if (fixed_quotient(rest, divisor)) return rest;
  // (g * high + low) % (g * k) = g * (high % k) + low
  if (const auto digits = IndexAlgebra::split_by_factor(rest, divisor)) {
    return digits->high % (divisor / digits->radix) * digits->radix + digits->low;
  }
  // (c * (x % m) + y) % d = (c * x + y) % d, where d divides c * m
  for (const auto& [coefficient, atom] : rest.multiples()) {
    if (atom->kind == Kind::Remainder && checked_mul(coefficient, atom->number) % divisor == 0) {
      return (rest + IndexAlgebra::of({-coefficient, atom}) + atom->left * coefficient) % divisor;
    }
  }
  return IndexAlgebra::of(Atom{.kind = Kind::Remainder,
                               .number = divisor,
                               .left = rest,
                               .right = rest / divisor,
                               .range = {.min = 0, .max = divisor - 1}});
}

Index minimum(const Index& a, const Index& b) {
  const Range difference = (a - b).range();
  if (difference.max <= 0) return a;
  if (difference.min >= 0) return b;
  if (const Index excess = a - b; excess.dynamic()) {
    // Loops and registers are sized by ranges, so a constant bound stays if it says more.
    if (!b.is_constant() && is_non_negative(-excess)) return a;
    if (!a.is_constant() && is_non_negative(excess)) return b;
  }
  // The mean bounds a minimum, which is what keeps the range of a reflection tight.
  const Range range{
      .min = std::min(a.range().min, b.range().min),
      .max = std::min({a.range().max, b.range().max, floor_div((a + b).range().max, 2)})};
  return IndexAlgebra::of(
      Atom{.kind = Kind::Minimum, .left = std::min(a, b), .right = std::max(a, b), .range = range});
}

Index maximum(const Index& a, const Index& b) {
  const Range difference = (a - b).range();
  if (difference.min >= 0) return a;
  if (difference.max <= 0) return b;
  if (const Index excess = a - b; excess.dynamic()) {
    if (is_non_negative(excess)) return a;
    if (is_non_negative(-excess)) return b;
  }
  const Range range{
      .min = std::max({a.range().min, b.range().min, ceil_div((a + b).range().min, 2)}),
      .max = std::max(a.range().max, b.range().max)};
  return IndexAlgebra::of(
      Atom{.kind = Kind::Maximum, .left = std::min(a, b), .right = std::max(a, b), .range = range});
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  const auto order = std::lexicographical_compare_three_way(
      a.multiples_.begin(), a.multiples_.end(), b.multiples_.begin(), b.multiples_.end(),
      [](const Index::Multiple& x, const Index::Multiple& y) {
        const auto by_atom = IndexAlgebra::compare(*x.atom, *y.atom);
        return by_atom != 0 ? by_atom : x.coefficient <=> y.coefficient;
      });
  return order != 0 ? order : a.constant_ <=> b.constant_;
}

namespace {

std::string text_of(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Variable:
      return fmt::format("i{}", atom.number);
    case Kind::Minimum:
      return fmt::format("min({}, {})", atom.left, atom.right);
    case Kind::Maximum:
      return fmt::format("max({}, {})", atom.left, atom.right);
    case Kind::Symbol:
      return fmt::format("s{}", atom.number);
    case Kind::Defined:
      return fmt::format("{{{}}}", atom.left);
    case Kind::Product:
      return fmt::format("{} * {}", atom.left, atom.right);
    case Kind::Ratio:
    case Kind::Modulus:
      return fmt::format("(({}) {} ({}))", atom.left, atom.kind == Kind::Ratio ? '/' : '%',
                         atom.divisor);
    case Kind::Quotient:
    case Kind::Remainder:
      break;
  }
  const char sign = atom.kind == Kind::Quotient ? '/' : '%';
  if (atom.left.constant() == 0 && (lone_atom(atom.left, Kind::Variable) != nullptr ||
                                    lone_atom(atom.left, Kind::Symbol) != nullptr)) {
    return fmt::format("{} {} {}", atom.left, sign, atom.number);
  }
  return fmt::format("({}) {} {}", atom.left, sign, atom.number);
}

}  // namespace

PlainText format_as(const Index& index) {
  std::string text;
  const auto append = [&](int64_t sign, const std::string& magnitude) {
    if (!text.empty()) text += sign < 0 ? " - " : " + ";
    if (text.empty() && sign < 0) text = "-";
    text += magnitude;
  };
  for (const auto& [coefficient, atom] : index.multiples()) {
    const int64_t size = std::abs(coefficient);
    append(coefficient, size == 1 ? text_of(*atom) : fmt::format("{} * {}", text_of(*atom), size));
  }
  if (index.constant() != 0 || text.empty()) {
    append(index.constant(), fmt::to_string(std::abs(index.constant())));
  }
  return {text};
}

Indices substitute(std::span<const Index> indices, std::span<const Index> values) {
  Indices result;
  for (const Index& index : indices) result.push_back(index.substitute(values));
  return result;
}

}  // namespace tensormend
