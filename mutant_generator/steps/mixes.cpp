#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "mutant_generator/steps/steps.h"

namespace tensormend::steps {
namespace {

/// The weights grow with the number of products, and the rounding error faster.
constexpr int64_t kMaxProducts = 256;
/// Of one algorithm, of two together, and of more. They admit F(6x6, 3x3) and F(4x4x4, 3x3x3).
constexpr std::array kMaxJointGrowth{16.0, 24.0, 40.0};
/// With fewer, the correction costs more than the last tile.
constexpr int64_t kMinTilesToDrop = 8;
/// For Strassen. With less, the transforms cost more than the eighth product.
constexpr double kLeastRows = 32;
constexpr int64_t kLeastChannels = 128;

bool has_room_for(const Bilinear& algorithm, const Contraction& product) {
  int64_t products = algorithm.products();
  double growth = algorithm.growth;
  for (const Mix& mix : product.mixes) {
    products *= mix.algorithm->products();
    growth *= mix.algorithm->growth;
  }
  return products <= kMaxProducts &&
         growth <= kMaxJointGrowth[std::min(product.mixes.size(), kMaxJointGrowth.size() - 1)];
}

const Mix& add_mix(Contraction& product, const Bilinear& algorithm, const Index& output) {
  const auto digit = [&](int64_t extent, const Index& value) {
    return product.fresh(extent, Digit::Kind::Phase, false, value);
  };
  return product.mixes.emplace_back(&algorithm, digit(algorithm.data->shape[1], 0),
                                    digit(algorithm.taps(), 0), digit(algorithm.outputs(), output));
}

Contraction tiled(Contraction product, const Slide& slide, const Bilinear& filter) {
  const auto& [output, tap, stride, dilation, axis] = slide;
  const int64_t size = filter.outputs();
  const Mix mix = add_mix(product, filter, output.value % size);
  Digit tile =
      product.fresh(ceil_div(output.extent, size), output.kind, false, output.value / size);
  tile.ragged = size > 2 && output.extent % size == 1 && tile.extent.typical() >= kMinTilesToDrop;
  const Digit chunk = product.fresh(ceil_div(tap.extent, filter.taps()), tap.kind, true);
  const Index own_tap = chunk.index() * filter.taps() + mix.weight.index();

  Indices values = product.with(output, tile.index() * size + mix.datum.index());
  values[tap.id] = chunk.index() * filter.taps();
  product.data = product.data.substitute(values);
  product.weights = product.weights.substitute(product.with(tap, own_tap));
  product.weights.where.require(tap.extent - 1 - own_tap);
  product.bias =
      product.bias.substitute(product.with(output, tile.index() * size + mix.output.index()));
  product.exchange(output, tile);
  product.exchange(tap, chunk);
  return product;
}

/// The longest of the digits that split evenly, or else the longest. Items are left out.
std::optional<Digit> to_halve(Digits digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.kind == Digit::Kind::Item; });
  if (digits.empty()) return std::nullopt;
  return std::ranges::max(digits, {}, [](const Digit& digit) {
    return std::pair(digit.extent % 2 == 0, digit.extent.typical());
  });
}

}  // namespace

Moves filter_fast(const Contraction& product, const Solve& /*solve*/) {
  Moves moves;
  if (product.unfolded > 0) return moves;
  for (const Slide& slide : product.slides()) {
    if (slide.stride != 1 || slide.dilation != 1) continue;
    const int64_t length = slide.output.extent.typical();
    const int64_t taps = slide.tap.extent.fixed();
    // A larger tile must need fewer products than all smaller ones: for whole filters, and chunks.
    std::array fewest{length * taps, length * taps};
    for (const Bilinear& filter : fast_filters()) {
      // Chunk j of tile t reads the data of chunk 0 of tile t + j, if both have one size.
      const bool chunked = filter.taps() < taps && filter.taps() == filter.outputs();
      const int64_t products =
          ceil_div(length, filter.outputs()) * filter.products() * ceil_div(taps, filter.taps());
      if ((!chunked && filter.taps() != taps) || products >= fewest[chunked ? 1 : 0] ||
          !has_room_for(filter, product))
        continue;
      fewest[chunked ? 1 : 0] = products;
      moves.emplace_back(
          fmt::format("F({},{}) on axis {}", filter.outputs(), filter.taps(), slide.axis),
          tiled(product, slide, filter));
    }
  }
  return moves;
}

Moves multiply_fast(const Contraction& product, const Solve& /*solve*/) {
  const std::optional<Digit> row = to_halve(product.rows());
  const std::optional<Digit> term = to_halve(product.terms());
  const std::optional<Digit> column = to_halve(product.columns());
  if (!row || !term || !column || product.unfolded > 0 || !product.groups().empty() ||
      !product.slides().empty() || count_of(product.rows()) < kLeastRows ||
      !has_room_for(strassen(), product))
    return {};
  for (const Index& extent : {term->extent, column->extent}) {
    if (extent % 2 != 0 || extent.typical() < kLeastChannels) return {};
  }
  const int64_t depth = term->extent.fixed() / 2;
  const int64_t width = column->extent.fixed() / 2;

  // Rows are dealt in turn, so that a large value's rounding reaches only its neighbour.
  Contraction next = product;
  const Mix mix = add_mix(next, strassen(), row->value % 2 * 2 + column->value / width);
  const Digit rows = next.fresh(ceil_div(row->extent, 2), row->kind, false, row->value / 2);
  const Digit terms = next.fresh(depth, term->kind, true);
  const Digit columns = next.fresh(width, column->kind, false, column->value % width);
  const auto in_quarter = [&](const Index& of_row, const Index& of_term, const Index& of_column) {
    Indices values = next.with(*row, rows.index() * 2 + of_row);
    values[term->id] = of_term * depth + terms.index();
    values[column->id] = of_column * width + columns.index();
    return values;
  };
  next.data = next.data.substitute(in_quarter(mix.datum.index() / 2, mix.datum.index() % 2, 0));
  next.weights =
      next.weights.substitute(in_quarter(0, mix.weight.index() / 2, mix.weight.index() % 2));
  next.bias = next.bias.substitute(in_quarter(mix.output.index() / 2, 0, mix.output.index() % 2));
  next.exchange(*row, rows);
  next.exchange(*term, terms);
  next.exchange(*column, columns);
  return {{"Strassen", std::move(next)}};
}

Moves drop_ragged_tiles(const Contraction& product, const Solve& /*solve*/) {
  Contraction next = product;
  const Digits ragged = product.where(&Digit::ragged);
  for (const Digit& tile : ragged) {
    // Past the last tile any value will do, and a clamp is cheaper than a zero.
    const Digit whole =
        next.fresh(tile.extent - 1, tile.kind, false, minimum(tile.value, tile.extent - 2));
    next.exchange(tile, whole);
    next.replace(tile, whole.index());
  }
  if (ragged.empty()) return {};
  return {{"whole tiles only", std::move(next)}};
}

}  // namespace tensormend::steps
