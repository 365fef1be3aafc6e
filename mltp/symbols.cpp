// The part of `Index` that deals with symbols: products of them, and division by those.

#include <algorithm>
#include <ranges>

#include "mltp/index_algebra.h"

namespace tensormend {
namespace {

using AtomKind = Index::Atom::Kind;
using Factors = IndexAlgebra::Factors;

bool is_symbol(const Index::Atom& atom) {
  return atom.kind == AtomKind::Symbol || atom.kind == AtomKind::Defined;
}

bool is_extent(const Index& value) {
  if (value.is_constant()) return true;
  const auto& [coefficient, atom] = value.multiples().front();
  return value.multiples().size() == 1 && value.constant() == 0 && coefficient > 0 &&
         std::ranges::all_of(IndexAlgebra::factors_of(atom),
                             [](const auto& factor) { return is_symbol(*factor); });
}

bool lies_under(const Index& value, const Index& bound) {
  return is_non_negative(value) && is_non_negative(bound - 1 - value);
}

/// Quotient and remainder, by a product of symbols.
std::pair<Index, Index> divide(const Index& a, const Factors& symbols) {
  const Index divisor = IndexAlgebra::product_of(symbols);
  const auto [whole, rest] = IndexAlgebra::split(a, symbols);
  if (lies_under(rest, divisor)) return {whole, rest};
  // (s * high + low) / (s * t) = high / t
  for (size_t i = 0; symbols.size() > 1 && i < symbols.size(); ++i) {
    const Index radix = IndexAlgebra::of({1, symbols[i]});
    const auto [high, low] = IndexAlgebra::split(rest, {symbols[i]});
    if (!lies_under(low, radix)) continue;
    Factors others = symbols;
    others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    const auto [quotient, remainder] = divide(high, others);
    return {whole + quotient, remainder * radix + low};
  }
  const Range range{.min = std::min<int64_t>(rest.range().min, 0),
                    .max = std::max<int64_t>(rest.range().max, 0)};
  // (x / s) / t = x / (s * t)
  const bool nested = rest.multiples().size() == 1 && rest.constant() == 0 &&
                      rest.multiples().front().coefficient == 1 &&
                      atom_of(rest).kind == AtomKind::Ratio;
  const Index quotient =
      nested ? atom_of(rest).left / (atom_of(rest).divisor * divisor)
             : IndexAlgebra::of(
                   {.kind = AtomKind::Ratio, .left = rest, .range = range, .divisor = divisor});
  return {whole + quotient, IndexAlgebra::of({.kind = AtomKind::Modulus,
                                              .left = rest,
                                              .right = quotient,
                                              .range = {.min = 0, .max = divisor.range().max - 1},
                                              .divisor = divisor})};
}

/// The same by a dynamic extent, which is a multiple of such a product.
std::pair<Index, Index> divide(const Index& a, const Index& extent) {
  const auto& [coefficient, atom] = extent.multiples().front();
  const Factors symbols = IndexAlgebra::factors_of(atom);
  if (coefficient == 1) return divide(a, symbols);
  const Index whole = IndexAlgebra::split(IndexAlgebra::split(a, symbols).first, coefficient).high;
  const Index rest = a - whole * extent;
  if (lies_under(rest, extent)) return {whole, rest};
  // Whichever is the lower digit goes first.
  if (const auto [radix, high, low] = IndexAlgebra::split(rest, coefficient);
      lies_under(low, coefficient)) {
    const auto [quotient, remainder] = divide(high, symbols);
    return {whole + quotient, remainder * coefficient + low};
  }
  const auto [high, low] = divide(rest, symbols);
  return {whole + high / coefficient, high % coefficient * IndexAlgebra::of({1, atom}) + low};
}

void collect_symbols(const Index& index, bool outer, std::set<Index>& found) {
  for (const auto& [coefficient, atom] : index.multiples()) {
    if (!atom->dynamic || (outer && atom->kind == AtomKind::Variable)) continue;
    if (outer ? is_symbol(*atom) : atom->kind == AtomKind::Symbol) {
      found.insert(IndexAlgebra::of({1, atom}));
      continue;
    }
    for (const Index* part : {&atom->left, &atom->right, &atom->divisor})
      collect_symbols(*part, outer, found);
  }
}

}  // namespace

Factors IndexAlgebra::factors_of(const std::shared_ptr<const Atom>& atom) {
  if (atom->kind != AtomKind::Product) return {atom};
  return chain(Factors{atom->left.multiples().front().atom},
               factors_of(atom->right.multiples().front().atom));
}

Index IndexAlgebra::product_of(Factors factors) {
  if (factors.empty()) return 1;
  std::ranges::sort(factors, [](const auto& a, const auto& b) {
    return (a->variables != 0) != (b->variables != 0) ? a->variables != 0 : compare(*a, *b) < 0;
  });
  Index product = of({1, factors.back()});
  for (const auto& factor : factors | std::views::reverse | std::views::drop(1)) {
    if (product.variables() != 0) throw IrError("an index has a product of two variables");
    const auto corner = [](int64_t a, int64_t b) { return saturated(__int128_t{a} * b); };
    const auto [min, max] = factor->range;
    const Range other = product.range();
    const auto [least, most] = std::minmax({corner(min, other.min), corner(min, other.max),
                                            corner(max, other.min), corner(max, other.max)});
    product = of({.kind = AtomKind::Product,
                  .left = of({1, factor}),
                  .right = product,
                  .range = {.min = least, .max = most}});
  }
  return product;
}

std::pair<Index, Index> IndexAlgebra::split(const Index& a, const Factors& product) {
  Index high;
  Index low = a.constant();
  for (const Index::Multiple& multiple : a.multiples()) {
    Factors left = factors_of(multiple.atom);
    const auto take = [&](const std::shared_ptr<const Atom>& wanted) {
      const auto found = std::ranges::find_if(
          left, [&](const auto& factor) { return compare(*factor, *wanted) == 0; });
      if (found == left.end()) return false;
      left.erase(found);
      return true;
    };
    if (std::ranges::all_of(product, take)) {
      high = plain_sum(high, product_of(std::move(left)) * multiple.coefficient);
    } else {
      low = plain_sum(low, of(multiple));
    }
  }
  return {rejoin_digits(std::move(high)), low};
}

Index Index::symbol(size_t id, int64_t typical, int64_t least) {
  return IndexAlgebra::of({.kind = AtomKind::Symbol,
                           .number = static_cast<int64_t>(id),
                           .right = typical,
                           .range = {.min = least, .max = kMaxExtent},
                           .dynamic = true});
}

std::vector<std::pair<Index, Index>> Index::summands() const {
  std::vector<std::pair<Index, Index>> all;
  for (const auto& [coefficient, atom] : multiples_) {
    if (atom->variables == 0) continue;
    if (atom->kind == AtomKind::Product) {
      all.emplace_back(atom->left, atom->right * coefficient);
    } else {
      all.emplace_back(IndexAlgebra::of({1, atom}), coefficient);
    }
  }
  return all;
}

Index Index::offset() const {
  std::vector<Multiple> kept = multiples_;
  std::erase_if(kept, [](const Multiple& multiple) { return multiple.atom->variables != 0; });
  return {constant_, std::move(kept)};
}

std::optional<Index> Index::slope(size_t id) const {
  Index sum;
  for (const auto& [digit, scale] : summands()) {
    if (!digit.mentions(id)) continue;
    if (atom_of(digit).kind != AtomKind::Variable) return std::nullopt;
    sum = sum + scale;
  }
  return sum;
}

Index operator*(const Index& a, const Index& b) {
  if (b.is_constant()) return a * b.constant();
  if (a.is_constant()) return b * a.constant();
  Index sum = IndexAlgebra::plain_sum(a * b.constant(), (b - b.constant()) * a.constant());
  for (const Index::Multiple& x : a.multiples()) {
    for (const Index::Multiple& y : b.multiples()) {
      const Index product = IndexAlgebra::product_of(
          chain(IndexAlgebra::factors_of(x.atom), IndexAlgebra::factors_of(y.atom)));
      sum = IndexAlgebra::plain_sum(sum, product * checked_mul(x.coefficient, y.coefficient));
    }
  }
  return sum;
}

Index operator/(const Index& a, const Index& divisor) {
  const Index extent = as_extent(divisor);
  return extent.is_constant() ? a / extent.constant() : divide(a, extent).first;
}

Index operator%(const Index& a, const Index& divisor) {
  const Index extent = as_extent(divisor);
  return extent.is_constant() ? a % extent.constant() : divide(a, extent).second;
}

Index as_extent(const Index& value) {
  if (is_extent(value)) return value;
  if (value.variables() != 0) throw IrError("the extent {} has a variable", value);
  // Padding and then cropping as much gives the first extent again.
  Index unfolded = value.constant();
  for (const auto& [coefficient, atom] : value.multiples()) {
    const bool defined = atom->kind == AtomKind::Defined;
    unfolded = unfolded + (defined ? atom->left : IndexAlgebra::of({1, atom})) * coefficient;
  }
  if (is_extent(unfolded)) return unfolded;
  const Range range{.min = std::max<int64_t>(value.range().min, 1),
                    .max = std::max<int64_t>(value.range().max, 2)};
  return IndexAlgebra::of({.kind = AtomKind::Defined, .left = value, .range = range});
}

std::set<Index> free_symbols(const Index& index) {
  std::set<Index> found;
  collect_symbols(index, false, found);
  return found;
}

std::set<Index> outer_symbols(const Index& index) {
  std::set<Index> found;
  collect_symbols(index, true, found);
  return found;
}

}  // namespace tensormend
