#include <algorithm>
#include <optional>
#include <ranges>

#include "mutant_generator/steps/steps.h"

namespace tensormend::steps {
namespace {

/// An axis that a view reads by `(coordinate + offset) / length`, and perhaps by the remainder.
struct Period {
  int64_t length;
  int64_t offset;
  bool sparse;  ///< It is zero wherever there is a remainder.
};

std::optional<Period> period_of(const View& view, size_t axis) {
  for (const Index& index : view.at) {
    for (const auto& [coefficient, atom] : index.multiples()) {
      const Index& left = atom->left;
      if (atom->kind != Index::Atom::Kind::Quotient ||
          !(left - Index::variable(axis, view.shape[axis])).is_constant())
        continue;
      return Period{atom->number, left.constant(),
                    std::ranges::contains(view.where.conditions(), -(left % atom->number))};
    }
  }
  return std::nullopt;
}

/// With `output = length * high + phase - lead`, the data is read at `length * (high + step) +
/// within`. The sum is then over those two, and each phase of the output has its own weights.
/// A lead can save a step, and adds an output. False if the axis is read in some other way.
bool split_axis(Contraction& product, size_t axis, const Period& period, bool may_lead) {
  const auto& [length, offset, sparse] = period;
  const Index read = product.data.at[axis];
  const Digits own = product.where([&](const Digit& digit) { return read.mentions(digit.id); });
  if (own.empty() || own.size() > 2 || own.front().summed || product.weights.mentions(own.front()))
    return false;
  const Digit& output = own.front();
  const Digit& tap = own.back();
  const int64_t dilation = tap.summed ? read.coefficient(tap.id) : 0;
  if (read != output.index() + tap.index() * dilation + read.constant() || dilation < 0)
    return false;
  const int64_t start = read.constant() + offset;
  const int64_t reach = tap.summed ? dilation * (tap.extent.fixed() - 1) : 0;
  const auto steps_with = [&](int64_t lead) {
    return Range{
        sparse && tap.summed ? ceil_div(start - lead, length) : floor_div(start - lead, length),
        floor_div(start - lead + length - 1 + reach, length)};
  };
  const int64_t lead =
      std::ranges::min(std::views::iota(0Z, may_lead ? length : 1), {},
                       [&](int64_t n) { return steps_with(n).max - steps_with(n).min; });

  const Digit high = product.fresh(ceil_div(output.extent + lead, length), output.kind, false,
                                   (output.value + lead) / length);
  const Digit phase =
      product.add(length, Digit::Kind::Phase, false, (output.value + lead) % length);
  product.exchange(output, high);
  product.replace(output, high.index() * length + phase.index() - lead);
  if (!tap.summed) return true;
  const auto [first, last] = steps_with(lead);
  const Digit step = product.fresh(last - first + 1, tap.kind, true);
  const Digit within = product.add(sparse ? 1 : length, Digit::Kind::Phase, true);
  const Index place = (step.index() + first) * length + within.index();
  const Index spread = place - phase.index() + lead - start;
  product.exchange(tap, step);
  product.replace(tap, spread / dilation);
  product.weights.where.require(spread).require(reach - spread).require_equal(spread % dilation, 0);
  product.data.at[axis] = high.index() * length + place - offset;
  return true;
}

/// Weights that multiply the same datum are added ahead of time.
void sum_weights_of_repeats(Contraction& product) {
  const auto repeats = [&](const Digit& digit) {
    return digit.summed && !product.data.mentions(digit);
  };
  const Digits own = product.where([&](const Digit& d) { return product.weights.mentions(d); });
  if (std::ranges::none_of(own, repeats)) return;
  Sum sum;
  Axes kept = apart(own);
  for (const auto& [axis, digit] : std::views::enumerate(own)) {
    if (!repeats(digit)) continue;
    sum.axes.push_back(axis);
    kept[axis].clear();
    product.remove(digit);
  }
  product.weights = Operand::over(make(sum, {product.weights.laid_out(apart(own))}), kept);
}

std::optional<Contraction> by_periods(Contraction product, bool may_lead) {
  const View* view = product.data.source->as<View>();
  if (view == nullptr || !product.mixes.empty() || !product.data.where.always())
    return std::nullopt;
  bool any = false;
  for (size_t axis = 0; axis < view->shape.size(); ++axis) {
    const std::optional<Period> period = period_of(*view, axis);
    any |= period && split_axis(product, axis, *period, may_lead);
  }
  if (!any) return std::nullopt;
  product.data = product.data.composed();
  sum_weights_of_repeats(product);
  return product;
}

}  // namespace

Moves split_by_pace(const Contraction& product, const Solve& /*solve*/) {
  if (product.unfolded > 0 || !product.mixes.empty()) return {};
  Contraction next = product;
  for (const Slide& slide : product.slides()) {
    if (slide.dilation > 1) next.split(slide.output, slide.dilation, Digit::Kind::Sequence);
    if (slide.stride > 1) next.split(slide.tap, slide.stride, Digit::Kind::Phase);
  }
  if (next.digits.size() == product.digits.size()) return {};
  return {{"input phases", std::move(next)}};
}

Moves split_by_period(const Contraction& product, const Solve& /*solve*/) {
  const std::optional<Contraction> shortest = by_periods(product, true);
  if (!shortest) return {};
  Moves moves{{"output phases", *shortest}};
  // A further fold may take no more taps without a lead.
  if (const auto aligned = product.unfolded > 0 ? by_periods(product, false) : std::nullopt)
    moves.emplace_back("aligned output phases", *aligned);
  return moves;
}

}  // namespace tensormend::steps
