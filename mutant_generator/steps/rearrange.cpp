#include <algorithm>
#include <ranges>

#include "mltp/build.h"
#include "mutant_generator/steps/steps.h"

namespace tensormend::steps {
namespace {

/// The data as a tensor in which a slide has one axis, the last, and its padding lies outside.
struct Unpadded {
  Unpadded(const Contraction& given, const Slide& slide) : product(given) {
    Contraction merged = given;
    for (const Slide& other : given.slides()) {
      const Track own = merged.merge(other, true);
      if (other.axis == slide.axis) track = own;
      reads.push_back(own.read);
    }
    data = merged.data;
    others =
        merged.where([&](const Digit& d) { return data.mentions(d) && d.id != track.position.id; });
    reads = chain(given.meanings, reads);
    product.meanings = merged.meanings;
  }

  /// Has the product read a tensor with an axis for each of the others and for `rest`.
  void store(const Axes& rest, const Indices& at) {
    const Indices own = substitute(each(others, &Digit::index), reads);
    product.data = {data.laid_out(chain(apart(others), rest)), chain(own, at)};
  }

  Contraction product;
  Track track{};
  Operand data;
  Digits others;
  Indices reads;  ///< For each digit of `data`.
};

Contraction end_to_end(Unpadded line, const Slide& slide, const Digit& row) {
  Contraction& product = line.product;
  const Digit& position = line.track.position;
  const Digit output = product.fresh(row.extent * position.extent, slide.output.kind, false,
                                     row.value * position.extent + slide.output.value);
  std::erase_if(line.others, [&](const Digit& digit) { return digit.id == row.id; });
  line.store({{row, position}}, {line.track.read - slide.output.index() + output.index()});
  product.exchange(slide.output, output);
  product.remove(row);
  return product;
}

Contraction in_halves(Unpadded line, const Slide& slide) {
  Contraction& product = line.product;
  const int64_t length = ceil_div(line.track.position.extent.fixed(), 2);
  const Digit half = product.add(2, Digit::Kind::Sequence, false, slide.output.value / length);
  const Digit output = product.fresh(length, slide.output.kind, false, slide.output.value % length);
  line.data = line.data.substitute(
      product.with(line.track.position, half.index() * length + output.index()));
  line.store({{half}, {output}},
             {half.index(), line.track.read - slide.output.index() + output.index()});
  product.exchange(slide.output, output);
  return product;
}

}  // namespace

Moves shift_sums(const Contraction& product, const Solve& /*solve*/) {
  const std::vector<Slide> slides = product.slides();
  if (slides.empty() || product.unfolded > 0 || !product.mixes.empty()) return {};
  Contraction merged = product;
  Indices reads = product.meanings;
  Mask inside;  // A digit of extent 1 is in no index, so nothing else would keep its reads within
                // it.
  for (const Slide& slide : slides) {
    const Track track = merged.merge(slide, true);
    reads.push_back(track.read);
    inside.require(track.read).require(track.position.extent - 1 - track.read);
  }
  const Digits taps = each(slides, &Slide::tap);
  const Digits kept = chain(merged.groups(), merged.rows(), taps, merged.columns());
  Contraction next = merged.onto(kept);
  next.finish = [=](const Tensor& products) {
    const Axes axes{product.groups(), product.rows(), product.columns()};
    Operand shifted = Operand::over(products, apart(kept)).substitute(reads);
    shifted.where.require(inside);
    const Tensor terms = shifted.laid_out(chain(Axes{taps}, axes));
    return product.result_from(make(Transform{0}, {filled({1, terms->shape[0]}, 1), terms}),
                               chain(Axes(1), axes));
  };
  return {{"shifted sums", std::move(next)}};
}

Moves move_seams(const Contraction& product, const Solve& /*solve*/) {
  Moves moves;
  if (product.unfolded > 0 || !product.mixes.empty()) return moves;
  for (const Slide& slide : product.slides()) {
    const Unpadded line(product, slide);
    if (slide.stride != 1 || line.track.position.extent != slide.output.extent) continue;
    const Digits rows = product.rows();
    for (const auto& [place, row] : std::views::enumerate(rows)) {
      if (row.kind > Digit::Kind::Sequence || product.bias.mentions(row)) continue;
      moves.emplace_back(
          fmt::format("{} end to end on axis {}",
                      row.kind == Digit::Kind::Item ? "items" : fmt::format("sequences {}", place),
                      slide.axis),
          end_to_end(line, slide, row));
    }
    moves.emplace_back(fmt::format("halves of axis {}", slide.axis), in_halves(line, slide));
  }
  return moves;
}

}  // namespace tensormend::steps
