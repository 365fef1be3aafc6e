#include <algorithm>
#include <optional>

#include "mltp/build.h"
#include "mutant_generator/steps/steps.h"

namespace tensormend::steps {
namespace {

/// The data times `first`, over the digits that only that has, and then the rest. Empty if there
/// are none, or if the weights' mask does not come apart.
std::optional<Contraction> one_after_the_other(Contraction product, Operand first, Operand second,
                                               const Solve& solve) {
  const auto is_early = [&, first, second](const Digit& digit) {
    return digit.summed && first.mentions(digit) && !second.mentions(digit);
  };
  const Digits early = product.where(is_early);
  const Digits others = product.where([&](const Digit& digit) { return !first.mentions(digit); });
  if (early.empty()) return std::nullopt;
  for (const Index& condition : product.weights.where.conditions()) {
    const auto is_in_it = [&](const Digit& digit) { return condition.mentions(digit.id); };
    const bool late = std::ranges::any_of(others, is_in_it);
    if (late && std::ranges::any_of(early, is_in_it)) return std::nullopt;
    (late ? second : first).where.require(condition);
  }

  Contraction stage = product;
  Indices reads = product.meanings;
  for (const Slide& slide : product.slides()) {
    if (!first.mentions(slide.tap)) reads.push_back(stage.merge(slide, true).read);
  }
  stage.weights = first;
  const Digits kept = stage.where([&](const Digit& digit) {
    return !is_early(digit) && (stage.data.mentions(digit) || first.mentions(digit));
  });
  product.data = Operand::over(solve(stage.onto(kept)), apart(kept)).substitute(reads);
  product.weights = second;
  for (const Digit& digit : early) product.remove(digit);
  return product;
}

}  // namespace

Moves factor_weights(const Contraction& product, const Solve& solve) {
  Contraction whole = product;
  whole.weights = product.weights.composed();
  const Tensor source = whole.weights.source;
  if (source->as<MatMul>() == nullptr || product.unfolded > 0 || !product.mixes.empty()) return {};
  whole.unravel(whole.weights.at);
  const Term& term = source->formula.front();
  const Indices at = chain(whole.weights.at,
                           Indices{whole.add(term.summed.front(), Digit::Kind::Tap, true).index()});
  const std::vector<Operand> factors = each(term.factors, [&](const Read& read) {
    return Operand{source->operands[read.operand], substitute(read.position, at)};
  });
  Moves moves;
  for (const size_t first : {0, 1}) {
    if (auto next = one_after_the_other(whole, factors[first], factors[1 - first], solve))
      moves.emplace_back(first == 0 ? "left factor first" : "right factor first", std::move(*next));
  }
  return moves;
}

Moves add_mirrored(const Contraction& product, const Solve& /*solve*/) {
  if (product.unfolded > 0 || !product.mixes.empty()) return {};
  const Operand weights = product.weights.composed();
  Moves moves;
  for (const Slide& slide : product.slides()) {
    const Index last = slide.tap.extent - 1;
    const Operand flipped = weights.substitute(product.with(slide.tap, last - slide.tap.index()));
    if (flipped.at != weights.at || flipped.where != weights.where) continue;
    Contraction next = product;
    const Digit half = next.fresh(last / 2 + 1, slide.tap.kind, true);
    Operand far = product.data.substitute(next.with(slide.tap, last - half.index()));
    far.where.require(last - 1 - half.index() * 2);  // The middle tap is its own mirror image.
    next.exchange(slide.tap, half);
    next.replace(slide.tap, half.index());
    const Axes axes{next.groups(), next.rows(), next.terms()};
    next.data = Operand::over(make(Add{}, {next.data.laid_out(axes), far.laid_out(axes)}), axes);
    moves.emplace_back(fmt::format("mirror axis {}", slide.axis), std::move(next));
  }
  return moves;
}

}  // namespace tensormend::steps
