#include "mutant_generator/match.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

#include "mltp/build.h"

namespace tensormend::steps {
namespace {

/// One large matrix costs this many products an element at most. Small ones cost a pass each.
constexpr int64_t kMaxJointProducts = 64;
constexpr int64_t kMinSeparateProducts = 36;

Shape products_of(const Contraction& product) {
  return each(product.mixes, [](const Mix& mix) { return mix.algorithm->products(); });
}

/// The transforms of the data and of the result: each mix on an axis of its own, or all on one.
struct Transforms {
  Transforms(const Contraction& product, bool joint) {
    for (const Mix& mix : product.mixes) {
      if (joint && !matrices.empty()) {
        Bilinear& both = matrices.back();
        both.data = kronecker(both.data, mix.algorithm->data);
        both.output = kronecker(both.output, mix.algorithm->output);
      } else {
        matrices.push_back(*mix.algorithm);
        data.emplace_back();
        outputs.emplace_back();
      }
      data.back().push_back(mix.datum);
      outputs.back().push_back(mix.output);
    }
  }

  [[nodiscard]] Tensor applied(Tensor Bilinear::* matrix, Tensor x, int64_t axis) const {
    for (const Bilinear& stage : matrices) x = make(Transform{axis++}, {stage.*matrix, x});
    return x;
  }
  [[nodiscard]] Shape products() const { return each(matrices, &Bilinear::products); }

  std::vector<Bilinear> matrices;
  Axes data;
  Axes outputs;
};

/// The weights, with an axis for the products of each mix ahead of `axes`.
Tensor transformed_weights(const Contraction& product, const Axes& axes) {
  return Transforms(product, false)
      .applied(&Bilinear::weights,
               product.weights.laid_out(chain(apart(each(product.mixes, &Mix::weight)), axes)), 0);
}

Tensor matmul_with(const Contraction& product, bool joint) {
  const Transforms transforms(product, joint);
  const Digits groups = product.groups();
  const Axes batch = groups.empty() && product.mixes.empty() ? Axes() : Axes{groups};
  const Axes matrix = chain(batch, Axes{product.terms(), product.columns()});
  const Tensor data = transforms.applied(
      &Bilinear::data,
      product.data.laid_out(chain(transforms.data, batch, Axes{product.rows(), product.terms()})),
      0);
  Tensor weights = transformed_weights(product, matrix);
  weights =
      reshape(weights, chain(transforms.products(), std::span(weights->shape).last(matrix.size())));
  return product.result_from(
      transforms.applied(&Bilinear::output, make(MatMul{}, {data, weights}), 0),
      chain(transforms.outputs, batch, Axes{product.rows(), product.columns()}));
}

/// Channels first, as images lie in a model.
Tensor weights_first(const Contraction& product) {
  if (!product.mixes.empty()) return nullptr;
  Digits rows = product.rows();
  Digits items;
  if (rows.size() > 1 && rows.front().kind == Digit::Kind::Item) {
    items.push_back(rows.front());
    rows.erase(rows.begin());
  }
  const Digits groups = product.groups();
  return product.result_from(
      make(MatMul{}, {product.weights.laid_out({groups, product.columns(), product.terms()}),
                      product.data.laid_out({items, groups, product.terms(), rows})}),
      {items, groups, product.columns(), rows});
}

/// The rows, spread over the batch, the height and the width. A slide needs one of the last two for
/// itself. Tiles share one, since long rows are faster. Other rows keep their places.
Axes slots_of(const Contraction& product, std::span<const Slide> slides) {
  Digits rows = product.rows();
  Axes slots;
  if (!product.mixes.empty()) {
    for (const Slide& slide : slides | std::views::reverse | std::views::take(2)) {
      slots.push_back({slide.output});
      std::erase_if(rows, [&](const Digit& row) { return row.id == slide.output.id; });
    }
  } else {
    for (; slots.size() < 2; rows.resize(rows.size() - slots.back().size())) {
      const bool is_place = !rows.empty() && rows.back().kind == Digit::Kind::Position;
      slots.push_back(is_place ? Digits{rows.back()} : Digits());
    }
  }
  slots.push_back(rows);
  slots.resize(3);
  std::ranges::reverse(slots);
  return slots;
}

/// With the channels ahead of the phases, as a depth-to-space has them.
Digits channels_first(Digits digits) {
  std::ranges::stable_partition(digits,
                                [](const Digit& d) { return d.kind == Digit::Kind::Channel; });
  return digits;
}

/// A bias for the convolution, at the product that each output has once. Null if there is none.
Tensor bias_before_transforms(const Contraction& product, const Digits& filters) {
  const Shape products = products_of(product);
  const Tensor bias = product.bias.laid_out({filters});
  const Shape shape{element_count(products) * bias->shape[0]};
  const Indices digits = to_digits(Index::variable(0, shape[0]), chain(products, bias->shape));
  Mask there;
  for (const auto& [mix, digit] : std::views::zip(product.mixes, digits)) {
    const std::vector<Rational>& entries = mix.algorithm->output->as<Literal>()->values;
    const auto columns = std::views::iota(0Z, mix.algorithm->products());
    const auto ones = std::ranges::find_if(columns, [&](int64_t column) {
      return std::ranges::all_of(
          entries | std::views::drop(column) | std::views::stride(columns.size()),
          [](const Rational& entry) { return entry == 1; });
    });
    if (ones == columns.end() || product.bias.mentions(mix.output)) return nullptr;
    there.require_equal(digit, *ones);
  }
  return view(bias, shape, {digits.back()}, there);
}

/// From [N, H, W, digits...] to [N, C, H, W].
Tensor as_images(const Tensor& x) {
  const Extents digits(x->extents.begin() + 3, x->extents.end());
  const Extents shape{x->extents[0], digits.product(), x->extents[1], x->extents[2]};
  const Indices at = coordinates(shape);
  return view(x, shape, chain(Indices{at[0], at[2], at[3]}, to_digits(at[1], digits)));
}

/// The inverse.
Tensor by_digits(const Tensor& images, const Shape& digits) {
  const Extents shape =
      chain(Indices{images->extents[0], images->extents[2], images->extents[3]}, digits);
  const Indices at = coordinates(shape);
  return view(images, shape, {at[0], from_digits(std::span(at).subspan(3), digits), at[1], at[2]});
}

Tensor conv_with(const Contraction& given, bool joint) {
  const bool plain = given.mixes.empty();
  const std::vector<Slide> slides = given.slides();
  const Axes slots = slots_of(given, slides);
  const Digits groups = given.groups();
  const Digits filters = plain ? channels_first(given.columns()) : given.columns();
  Digits channels = plain ? channels_first(given.terms()) : given.terms();

  Contraction product = given;
  Axes positions = slots;
  Axes taps(2);
  Window window{.strides = {1, 1}, .dilations = {1, 1}, .before = {0, 0}};
  Indices extents;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Digits& slot = slots[axis + 1];
    extents.push_back(Extents(each(slot, &Digit::extent)).product());
    for (const Slide& slide : slides) {
      if (slot.size() != 1 || slot.front().id != slide.output.id) continue;
      const Track track = product.merge(slide, plain);
      positions[axis + 1] = {track.position};
      taps[axis] = {slide.tap};
      std::erase_if(channels, [&](const Digit& digit) { return digit.id == slide.tap.id; });
      window.strides[axis] = slide.stride;
      window.dilations[axis] = slide.dilation;
      window.before[axis] = track.before;
    }
  }

  const Transforms transforms(product, joint);
  const Tensor data = transforms.applied(
      &Bilinear::data,
      product.data.laid_out(chain(positions, transforms.data, Axes{groups, channels})), 3);
  const Tensor matrices =
      transformed_weights(product, {groups, chain(taps[0], taps[1], channels), filters});
  const auto count = [](const Digits& digits) { return static_cast<int64_t>(count_of(digits)); };
  window.groups = element_count(products_of(product)) * count(groups);
  const Tensor weights =
      reshape(transpose(reshape(matrices, {window.groups, count(taps[0]), count(taps[1]),
                                           count(channels), count(filters)}),
                        {0, 4, 3, 1, 2}),
              {window.groups * count(filters), count(channels), count(taps[0]), count(taps[1])});
  const auto has_bias = [&](const Digit& row) { return given.bias.mentions(row); };
  const Tensor bias = given.bias.source && std::ranges::none_of(given.rows(), has_bias)
                          ? bias_before_transforms(given, chain(groups, filters))
                          : nullptr;
  if (bias) product.bias = {};
  const Tensor sums = by_digits(conv_to_fit(window, as_images(data), weights, bias, extents),
                                chain(transforms.products(), Shape{count(groups), count(filters)}));
  return product.result_from(transforms.applied(&Bilinear::output, sums, 3),
                             chain(slots, transforms.outputs, Axes{groups, filters}));
}

template <Tensor (*kWith)(const Contraction&, bool), bool kJoint>
Tensor where_it_suits(const Contraction& product) {
  const int64_t products = element_count(products_of(product));
  const bool suits = kJoint ? products <= kMaxJointProducts
                            : product.mixes.size() > 1 && products >= kMinSeparateProducts;
  return suits ? kWith(product, kJoint) : nullptr;
}

}  // namespace

Tensor as_matmul(const Contraction& product) { return matmul_with(product, false); }
Tensor as_conv(const Contraction& product) { return conv_with(product, false); }

std::span<const Match> matches() {
  static constexpr auto kMatches = std::to_array<Match>({
      {"as matmul", "as-matmul", where_it_suits<matmul_with, true>},
      {"as conv", "lower-rank", where_it_suits<conv_with, true>},
      {"as matmul axis by axis", "as-matmul", where_it_suits<matmul_with, false>},
      {"as conv axis by axis", "lower-rank", where_it_suits<conv_with, false>},
      {"as matmul with the weights first", "enumerator", weights_first},
  });
  return kMatches;
}

}  // namespace tensormend::steps
