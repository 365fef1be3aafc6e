// Bounds on dynamic indices, for which ranges are too coarse: `i / 4` is under `(s + 3) / 4` only
// because `i` is under `s`.

#include <algorithm>
#include <array>

#include "mltp/index_algebra.h"

namespace tensormend {
namespace {

/// One choice of values, at which most false claims fail without any algebra.
struct Sample {
  int64_t growth;  ///< Of the symbols, beyond their typical values.
  bool last;       ///< Variables are at the end of their range, or else at zero.

  [[nodiscard]] int64_t of(const Index& index) const {
    __int128_t sum = index.constant();
    for (const auto& [coefficient, atom] : index.multiples())
      sum += __int128_t{coefficient} * of(*atom);
    return saturated(sum);
  }

  [[nodiscard]] int64_t of(const Index::Atom& atom) const {
    using enum Index::Atom::Kind;
    if (atom.kind == Symbol) return atom.right.constant() + growth;
    if (atom.kind == Variable && !(last && atom.dynamic)) return last ? atom.range.max : 0;
    const int64_t left = of(atom.left);
    const int64_t divisor = std::max<int64_t>(atom.number + of(atom.divisor), 1);
    if (atom.kind == Quotient || atom.kind == Ratio) return floor_div(left, divisor);
    if (atom.kind == Remainder || atom.kind == Modulus) return floor_mod(left, divisor);
    if (atom.kind == Minimum) return std::min(left, of(atom.right));
    if (atom.kind == Maximum) return std::max(left, of(atom.right));
    if (atom.kind == Product) return saturated(__int128_t{left} * of(atom.right));
    return atom.kind == Variable ? left - 1 : left;
  }
};

bool fails_at_a_sample(const Index& index) {
  constexpr std::array<Sample, 6> kSamples{
      {{0, false}, {0, true}, {1, true}, {2, true}, {3, true}, {1021, true}}};
  return std::ranges::any_of(kSamples, [&](const Sample& sample) { return sample.of(index) < 0; });
}

/// The least or the most that it can be, with each term at its own extreme. It has no variable.
std::optional<Index> extreme(const Index& index, bool most) {
  using enum Index::Atom::Kind;
  Index sum = index.offset();
  for (const auto& [digit, scale] : index.summands()) {
    if (scale.range().min < 0 && scale.range().max > 0) return std::nullopt;
    const bool top = most == (scale.range().min >= 0);
    const Index::Atom& atom = atom_of(digit);
    std::optional<Index> bound = Index(top ? atom.range.max : atom.range.min);
    if (atom.kind == Variable && atom.dynamic && top) bound = atom.left - 1;
    if (atom.kind == Modulus && top) bound = atom.divisor - 1;
    if (atom.kind == Quotient || atom.kind == Ratio) {
      bound = extreme(atom.left, top).transform([&](const Index& dividend) {
        return dividend / (atom.kind == Ratio ? atom.divisor : Index(atom.number));
      });
    }
    if (!bound || (atom.dynamic && (atom.kind == Minimum || atom.kind == Maximum)))
      return std::nullopt;
    sum = sum + *bound * scale;
  }
  return sum;
}

/// With each defined symbol's definition in its place.
Index unfolded(const Index& index) {
  Binding definitions;
  for (const Index& symbol : outer_symbols(index)) {
    if (atom_of(symbol).kind == Index::Atom::Kind::Defined)
      definitions[symbol] = unfolded(atom_of(symbol).left);
  }
  return definitions.empty() ? index : index.bind(definitions);
}

/// Shows that an index is not negative by putting a bound for one atom after another, as Fourier
/// and Motzkin eliminate variables. The outermost go first, so that the inner ones can cancel.
class Elimination {
 public:
  bool non_negative(const Index& index) {
    if (index.range().min >= 0) return true;
    if (index.range().max < 0 || !index.dynamic() || --steps_left_ < 0 || fails_at_a_sample(index))
      return false;
    const std::shared_ptr<const Index::Atom> atom = outermost(index);
    const auto [scale, rest] = IndexAlgebra::split(index, {atom});
    if (non_negative(scale)) return holds_for({*atom, scale, rest, true});
    return non_negative(-scale) && holds_for({*atom, scale, rest, false});
  }

 private:
  /// scale * atom + rest >= 0
  struct Claim {
    const Index::Atom& atom;
    const Index& scale;
    const Index& rest;
    bool rises;  ///< With the atom, so that a lower bound is needed.
  };

  static std::shared_ptr<const Index::Atom> outermost(const Index& index) {
    IndexAlgebra::Factors all;
    for (const Index::Multiple& multiple : index.multiples())
      all.append_range(IndexAlgebra::factors_of(multiple.atom));
    return std::ranges::max(
        all, {}, [](const auto& atom) { return std::pair(atom->variables != 0, atom->depth); });
  }

  bool holds_for(const Claim& claim) {
    using enum Index::Atom::Kind;
    const auto& [atom, scale, rest, rises] = claim;
    const auto with = [&](const Index& bound) { return non_negative(scale * bound + rest); };
    // An end of a range this wide only says that the atom has no bound.
    const int64_t end = rises ? atom.range.min : atom.range.max;
    const auto by_range = [&] { return std::abs(end) < kMaxExtent / 1024 && with(end); };
    switch (atom.kind) {
      case Variable:
        return rises || !atom.dynamic ? with(end) : with(atom.left - 1);
      case Modulus:
        return with(rises ? Index(0) : atom.divisor - 1);
      case Defined:
        return by_range() || with(atom.left);
      case Minimum:
      case Maximum:
        return rises == (atom.kind == Minimum) ? with(atom.left) && with(atom.right)
                                               : with(atom.left) || with(atom.right);
      case Quotient:
        return by_range() || holds_for_quotient(claim);
      case Ratio:
        // n - x / d >= 0 just if (n + 1) * d > x, and n + x / d >= 0 just if n * d + x >= 0.
        return by_range() ||
               (scale == -1 && non_negative((rest + 1) * atom.divisor - 1 - atom.left)) ||
               (scale == 1 && non_negative(rest * atom.divisor + atom.left));
      case Remainder:
      case Symbol:
      case Product:
        break;
    }
    return by_range();
  }

  /// d * (x / d) lies from x - d + 1 to x, and an integer is not negative if it is over -1.
  bool holds_for_quotient(const Claim& claim) {
    const auto& [atom, scale, rest, rises] = claim;
    const int64_t divisor = atom.number;
    const Index multiple = rises ? atom.left - (divisor - 1) : atom.left;
    if (scale % divisor == 0) return non_negative(scale / divisor * multiple + rest);
    return non_negative(scale * multiple + rest * divisor + (divisor - 1));
  }

  int steps_left_ = 64;
};

}  // namespace

bool is_non_negative(const Index& index) try {
  if (index.range().min >= 0 || !index.dynamic()) return index.range().min >= 0;
  if (fails_at_a_sample(index)) return false;
  // Rounding loses nothing this way, but two terms with one variable are taken to be unrelated.
  if (const std::optional<Index> least = extreme(index, false)) {
    if (least->range().min >= 0 || (least->typical() >= 0 && unfolded(*least).range().min >= 0))
      return true;
  }
  return Elimination().non_negative(index);
} catch (const IrError&) {
  return false;  // a coefficient has overflowed
}

}  // namespace tensormend
