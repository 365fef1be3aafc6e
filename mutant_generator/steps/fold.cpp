#include <algorithm>
#include <numeric>

#include "mltp/build.h"
#include "mutant_generator/match.h"
#include "mutant_generator/steps/steps.h"

namespace tensormend::steps {
namespace {

/// Where several summed digits move along one axis of the data, their sum becomes a digit. The last
/// of them follows from it, so the data has none of them any more. False if an axis is irregular.
bool merge_taps(Contraction& product, Operand& inner_weights) {
  for (size_t axis = 0; axis < product.data.at.size(); ++axis) {
    const Index read = product.data.at[axis];
    const Digits taps = product.where([&](const Digit& digit) {
      return digit.summed && digit.kind != Digit::Kind::Channel && read.mentions(digit.id);
    });
    if (taps.size() < 2) continue;
    Index offset;
    int64_t pace = 0;
    for (const Digit& tap : taps) {
      if (!read.is_affine_in(tap.id) || read.coefficient(tap.id) < 0) return false;
      offset = offset + tap.index() * read.coefficient(tap.id);
      pace = std::gcd(pace, read.coefficient(tap.id));
    }
    const Digit sum = product.add(offset.range().max / pace + 1, Digit::Kind::Tap, true);
    const Digit& last = *std::ranges::max_element(taps, {}, &Digit::id);
    const int64_t step = read.coefficient(last.id);
    const Index rest = sum.index() * pace - (offset - last.index() * step);
    inner_weights = inner_weights.substitute(product.with(last, rest / step));
    product.replace(last, rest / step);
    inner_weights.where.require_equal(rest % step, 0)
        .require(rest)
        .require(last.extent * step - 1 - rest);
    product.data.at[axis] = read - offset + sum.index() * pace;
  }
  return true;
}

/// The product of a constant and the weights, summed over the digits that are not `kept`.
Operand multiplied_ahead(Contraction product, const Operand& constant,
                         const std::function<bool(const Digit&)>& kept) {
  product.data = constant;
  const Digits own = product.where([&](const Digit& digit) {
    return kept(digit) && (constant.mentions(digit) || product.weights.mentions(digit));
  });
  return Operand::over(as_matmul(product.onto(own)), apart(own));
}

Operand sum_of(const Operand& a, const Operand& b, const Contraction& product) {
  if (!a.source) return b;
  const Axes axes =
      apart(product.where([&](const Digit& d) { return a.mentions(d) || b.mentions(d); }));
  return Operand::over(make(Add{}, {a.laid_out(axes), b.laid_out(axes)}), axes);
}

}  // namespace

Moves fold_source(const Contraction& product, const Solve& /*solve*/) {
  const Operand link = product.data.composed();
  const auto divides = [](const Index& index) {
    return std::ranges::any_of(index.multiples(), [](const Index::Multiple& term) {
      return term.atom->kind != Index::Atom::Kind::Variable;
    });
  };
  if (product.unfolded == 0 || !is_product(*link.source) || !link.source->operands[1]->constant ||
      !link.where.always() || std::ranges::any_of(link.at, divides))
    return {};

  const Contraction inner = Contraction::of(link.source);
  Contraction both = product;
  Indices values(inner.meanings.size());
  for (const Digit& digit : inner.digits) {
    values[digit.id] = digit.summed ? both.add(digit.extent, digit.kind, true).index()
                                    : digit.value.substitute(link.at);
  }
  both.data = inner.data.substitute(values);
  both.unravel(both.data.at);
  values = substitute(values, both.meanings);
  if (inner.bias.source) {
    const auto is_kept = [](const Digit& digit) { return !digit.summed; };
    both.bias =
        sum_of(both.bias, multiplied_ahead(both, inner.bias.substitute(values), is_kept), both);
  }
  Operand inner_weights = inner.weights.substitute(values);
  if (!merge_taps(both, inner_weights)) return {};
  const auto remains = [&](const Digit& digit) {
    return !digit.summed || both.data.mentions(digit);
  };
  both.weights = multiplied_ahead(both, inner_weights, remains);
  both.digits = both.where(remains);
  both.unfolded = inner.unfolded;
  return {{"fold", std::move(both)}};
}

}  // namespace tensormend::steps
