#include "mutant_generator/collapse.h"

#include <algorithm>
#include <optional>

#include "mltp/build.h"
#include "mltp/demand.h"
#include "mltp/restrict.h"

namespace tensormend {
namespace {

constexpr int64_t kMaxUpsampling = 16;

/// How a chain acts along one axis, away from the borders: outputs up * j to up * j + up - 1 read
/// `taps` inputs from down * j + first.
struct Rhythm {
  int64_t up;
  int64_t down;
  int64_t first;
  int64_t taps;

  /// In how many periods of the output one input shows.
  [[nodiscard]] int64_t periods() const { return ceil_div(taps, down); }
};

bool keeps_batch(const Node& link, const Node& source) {
  if (link.shape.empty() || link.shape[0] != source.shape[0]) return false;
  if (const View* view = link.as<View>()) {
    const auto has_batch = [](const Index& index) { return index.mentions(0); };
    return view->at[0] == Index::variable(0, link.shape[0]) &&
           std::none_of(view->at.begin() + 1, view->at.end(), has_batch) &&
           std::ranges::none_of(view->where.conditions(), has_batch);
  }
  if (link.as<Conv>() != nullptr || link.as<ConvTranspose>() != nullptr) {
    return link.operands[0].get() == &source;
  }
  const auto same_for_each_image = [&](const Tensor& operand) {
    return !operand->constant || operand->shape.size() < link.shape.size() ||
           operand->shape[0] == 1;
  };
  return (link.as<Add>() != nullptr || link.as<Mul>() != nullptr) && link.shape == source.shape &&
         std::ranges::all_of(link.operands, same_for_each_image);
}

/// The input and then each operator of a piece, if each acts on the images of the one before.
std::vector<Tensor> links_of(const Tensor& piece) {
  std::vector<Tensor> links{piece};
  while (links.back()->as<Input>() == nullptr) {
    std::vector<Tensor> sources = links.back()->operands;
    std::erase_if(sources, [](const Tensor& operand) { return operand->constant; });
    if (sources.size() != 1 || sources[0]->shape.empty()) return {};
    if (!keeps_batch(*links.back(), *sources[0])) return {};
    links.push_back(sources[0]);
  }
  std::ranges::reverse(links);
  return links;
}

/// The chain on `probes`, which may have any batch size.
Tensor respond(std::span<const Tensor> links, Tensor probes, bool with_biases) {
  for (const Tensor& link : links.subspan(1)) {
    if (!with_biases && link->as<Add>() != nullptr) continue;
    Op op = link->op;
    if (View* view = std::get_if<View>(&op)) {
      view->shape[0] = probes->shape[0];
      view->at[0] = Index::variable(0, probes->shape[0]);
    }
    std::vector<Tensor> operands = link->operands;
    if (!with_biases && operands.size() == 3) operands.pop_back();
    std::ranges::replace_if(operands, [](const Tensor& t) { return !t->constant; }, probes);
    probes = make_composed(op, std::move(operands));
  }
  return probes;
}

/// The first and last input coordinate that output coordinate `x` depends on.
std::optional<Range> reach_of(const Tensor& piece, const Node& source, size_t axis, int64_t x) {
  Box box = whole(piece->shape);
  box[0].count = 1;
  for (size_t other = 2; other < box.size(); ++other) {
    box[other] = {.start = other == axis ? x : piece->shape[other] / 2};
  }
  const Demand demand = demand_for(piece, box);
  if (!demand.grids.contains(source.digest)) return std::nullopt;
  const std::vector<int64_t>& read = demand.grids.at(source.digest)[axis];
  return Range{.min = read.front(), .max = read.back()};
}

std::optional<Rhythm> rhythm_with(int64_t up, const Tensor& piece, const Node& source,
                                  size_t axis) {
  const int64_t start = piece->shape[axis] / 2 - up;
  std::optional<int64_t> down;
  Range window{.min = kMaxExtent, .max = -kMaxExtent};
  for (int64_t x = start; x < start + up; ++x) {
    const std::optional<Range> here = reach_of(piece, source, axis, x);
    const std::optional<Range> next = reach_of(piece, source, axis, x + up);
    if (!here || !next) return std::nullopt;
    if (!down) down = next->min - here->min;
    if (*down < 1 || next->min - here->min != *down || next->max - here->max != *down) {
      return std::nullopt;
    }
    window.min = std::min(window.min, here->min - x / up * *down);
    window.max = std::max(window.max, here->max - x / up * *down);
  }
  // Two periods can agree by chance where the true period is longer. The overall rate tells.
  const int64_t taps = window.max - window.min + 1;
  if (!down || std::abs(piece->shape[axis] / up * *down - source.shape[axis]) > taps + *down) {
    return std::nullopt;
  }
  return Rhythm{.up = up, .down = *down, .first = window.min, .taps = taps};
}

std::optional<Rhythm> rhythm_of(const Tensor& piece, const Node& source, size_t axis) {
  if (piece->shape[axis] == 1 && source.shape[axis] == 1) {
    return Rhythm{.up = 1, .down = 1, .first = 0, .taps = 1};
  }
  for (int64_t up = 1; up <= std::min(kMaxUpsampling, piece->shape[axis] / 2); ++up) {
    const std::optional<Rhythm> rhythm = rhythm_with(up, piece, source, axis);
    if (rhythm && rhythm->periods() * up <= piece->shape[axis]) return rhythm;
  }
  return std::nullopt;
}

/// [F * up..., C, taps...]: the flipped response, in the middle of the image, to one probe for each
/// channel and each phase of the stride.
Tensor kernel_of(std::span<const Tensor> links, std::span<const Rhythm> rhythms) {
  const Shape& in = links.front()->shape;
  const Shape& out = links.back()->shape;
  const Shape probe_digits = chain(Shape{in[1]}, each(rhythms, &Rhythm::down));
  const Shape filter_digits = chain(Shape{out[1]}, each(rhythms, &Rhythm::up));

  Shape probes_shape = in;
  probes_shape[0] = element_count(probe_digits);
  const Indices p = coordinates(probes_shape);
  const Indices probe = to_digits(p[0], probe_digits);
  Mask hot = Mask().require_equal(p[1], probe[0]);
  Box window = whole(Shape{probes_shape[0], out[1]});
  for (size_t axis = 0; axis < rhythms.size(); ++axis) {
    const Rhythm& r = rhythms[axis];
    const int64_t first_period = (out[axis + 2] / r.up - r.periods()) / 2;
    hot.require_equal(p[axis + 2],
                      probe[axis + 1] + (first_period + r.periods() - 1) * r.down + r.first);
    window.push_back({.start = first_period * r.up, .count = r.periods() * r.up});
  }
  const Tensor response =
      restrict_to(respond(links, view(scalar(1), probes_shape, {}, hot), false), window);

  const Shape shape =
      chain(Shape{element_count(filter_digits), in[1]}, each(rhythms, &Rhythm::taps));
  const Indices k = coordinates(shape);
  const Indices filter = to_digits(k[0], filter_digits);
  Indices at{k[1], filter[0]};
  for (size_t axis = 0; axis < rhythms.size(); ++axis) {
    const Rhythm& r = rhythms[axis];
    at[0] = at[0] * r.down + k[axis + 2] % r.down;
    at.push_back((r.periods() - 1 - k[axis + 2] / r.down) * r.up + filter[axis + 1]);
  }
  return view(response, shape, std::move(at));
}

/// [F * up...]: one period of the response to zero. Null if the chain has no bias.
Tensor bias_of_chain(std::span<const Tensor> links, std::span<const Rhythm> rhythms) {
  const auto adds = [](const Tensor& link) { return link->as<Add>() != nullptr || bias_of(*link); };
  if (std::ranges::none_of(links, adds)) return nullptr;
  Shape one_image = links.front()->shape;
  one_image[0] = 1;
  const Shape& out = links.back()->shape;
  Box period = whole(Shape{1, out[1]});
  for (const Rhythm& r : rhythms) {
    period.push_back({.start = (out[period.size()] / r.up - 1) / 2 * r.up, .count = r.up});
  }
  return reshape(restrict_to(respond(links, filled(one_image, 0), true), period),
                 {element_count(shape_of(period))});
}

}  // namespace

std::vector<Mutant> collapse(const Tensor& piece) {
  // The kernel is the same for any size.
  const Tensor typical = at_typical_sizes(piece);
  const std::vector<Tensor> links = links_of(typical);
  // With one operator, or one and a last view, the mutant would be the piece itself.
  if (links.size() < (piece->as<View>() != nullptr ? 4 : 3)) return {};
  const Tensor& x = links.front();
  const size_t rank = x->shape.size();
  if (rank < 3 || rank > 5 || piece->shape.size() != rank) return {};

  std::vector<Rhythm> rhythms;
  Window window;
  Indices extents;
  for (size_t axis = 2; axis < rank; ++axis) {
    const std::optional<Rhythm> rhythm = rhythm_of(typical, *x, axis);
    if (!rhythm) return {};
    rhythms.push_back(*rhythm);
    window.strides.push_back(rhythm->down);
    window.before.push_back(-rhythm->first);
    extents.push_back(ceil_div(piece->extents[axis], rhythm->up));
  }
  const Tensor single = conv_to_fit(window, varying_nodes(piece).front(), kernel_of(links, rhythms),
                                    bias_of_chain(links, rhythms), extents);
  return {{.parameters = fmt::format("{} kernel", fmt::join(each(rhythms, &Rhythm::taps), "x")),
           .program = depth_to_space(single, each(rhythms, &Rhythm::up), spatial(piece->extents),
                                     Shape(rank - 2, 0))}};
}

}  // namespace tensormend
