// Operators that read a few neighbours: pools, and interpolation.

#include <array>
#include <limits>
#include <numeric>

#include "compiler/frontend/operator_site.h"
#include "compiler/frontend/operators.h"
#include "mltp/build.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;
using Values = std::vector<size_t>;

constexpr int64_t kMaxUnrolledTaps = 27;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// ONNX leaves open what a NaN does here. This goes through the taps as ONNX Runtime does in its
/// blocked layout, so that a missing pixel reaches the same outputs. `element` and `inside` have a
/// variable for each axis of the taps, after those of `shape`.
Expr largest_in_order(const Expr& element, const Mask& inside, const Extents& shape,
                      const Shape& taps) {
  Expr largest = number(std::numeric_limits<float>::lowest());
  for (int64_t tap = 0; tap < element_count(taps); ++tap) {
    Indices at = coordinates(shape);
    for (const int64_t coordinate : position_at(tap, taps)) at.emplace_back(coordinate);
    largest =
        choose(inside.substitute(at), call("Larger", {largest, substitute(element, at)}), largest);
  }
  return largest;
}

Values pool(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const Extents& shape = site.source.extents;
  const Tensor x = input("", site.extents_of(0));
  const auto taps = node.get<Shape>("kernel_shape");
  const Window window = site.source.padded_window(x, taps);
  Site::require(taps.size() == window.strides.size() && is_allowed(taps));
  const Indices tap = coordinates(taps, shape.size());
  Indices at = coordinates(shape);
  Mask in_padded;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const Index first = at[axis + 2] * window.strides[axis] - window.before[axis];
    // With `ceil_mode`, runtimes disagree about a window that starts beyond the input.
    site.source.assume(x->extents[axis + 2] - 1 -
                       ((shape[axis + 2] - 1) * window.strides[axis] - window.before[axis]));
    at[axis + 2] = first + tap[axis] * window.dilations[axis];
    in_padded.require(x->extents[axis + 2] + window.after[axis] - 1 - at[axis + 2]);
  }
  const Mask inside = Mask().require_inside(at, x->extents);
  const Expr element = site.graph.read(site.input(0), at);
  if (node.is("MaxPool")) {
    if (element_count(taps) <= kMaxUnrolledTaps)
      return site.gives(largest_in_order(element, inside, shape, taps));
    return {site.graph.compute(node.op_type, shape, accumulated(),
                               choose(inside, element, number(-kInfinity)), taps, Reducer::Max)};
  }
  const bool with_pads = node.get<int64_t>("count_include_pad") != 0;
  // Before opset 19, ONNX Runtime also counts what hangs over the padding.
  Site::require(!with_pads || in_padded.always() || site.source.opset() >= 19);
  const Mask& counted = with_pads ? in_padded : inside;
  const size_t counts =
      site.graph.compute(node.op_type, chain(Indices{1, 1}, spatial(shape)), accumulated(),
                         choose(counted, number(1), number(0)), taps);
  return {site.graph.compute(node.op_type, shape,
                             accumulated() / site.graph.read_broadcast(counts, shape), element,
                             taps)};
}

/// Where a position of a resized axis lies in the input, as a fraction.
std::pair<Index, Index> source_of(const Site& site, const Index& i, const Index& from,
                                  const Index& to, std::optional<float> scale) {
  const auto mapping = site.node.get<std::string>("coordinate_transformation_mode",
                                                  site.opset() >= 11 ? "half_pixel" : "asymmetric");
  // The input's length for each unit of the output's.
  std::pair<Index, Index> ratio(from, to);
  if (scale) {
    const std::optional<Rational> exact = Rational::exactly(*scale);
    Site::require(exact.has_value());
    ratio = {exact.value_or(1).denominator(), exact.value_or(1).numerator()};
  }
  if (mapping == "asymmetric") return {i * ratio.first, ratio.second};
  if (mapping == "align_corners") {
    // Runtimes disagree about the corners of an extent that has been rounded.
    site.assume_equal(from * ratio.second, to * ratio.first);
    if (to == 1) return {0, 1};
    site.assume(to - 2);
    return {i * (from - 1), as_extent(to - 1)};
  }
  Site::require(mapping == "half_pixel" || mapping == "pytorch_half_pixel");
  if (mapping == "pytorch_half_pixel" && to != 1) site.assume(to - 2);
  if (mapping == "pytorch_half_pixel" && to == 1) return {0, 1};
  return {(i * 2 + 1) * ratio.first - ratio.second, ratio.second * 2};
}

/// Of the neighbours from the first on, for a position that is `t` past the nearest one before it.
std::vector<Expr> weights_at(const Expr& t, const onnx_io::Node& node) {
  if (node.get<std::string>("mode") == "linear") return {number(1) - t, t};
  const float a = node.get("cubic_coeff_a", -0.75F);
  const auto near = [&](const Expr& d) {
    return (number(a + 2) * d - number(a + 3)) * d * d + number(1);
  };
  const auto far = [&](const Expr& d) {
    return number(a) * (((d - number(5)) * d + number(8)) * d - number(4));
  };
  return {far(t + number(1)), near(t), near(number(1) - t), far(number(2) - t)};
}

size_t interpolated(const OperatorSite& site, size_t x, size_t axis, std::optional<float> scale) {
  const onnx_io::Node& node = site.source.node;
  Extents shape = site.graph.values[x].extents;
  const Index from = std::exchange(shape[axis], site.source.extents[axis]);
  Indices at = coordinates(shape);
  const auto [numerator, denominator] = source_of(site.source, at[axis], from, shape[axis], scale);
  const std::vector<Expr> weights =
      weights_at(count_of(numerator % denominator) / count_of(denominator), node);
  const bool excludes = node.get<int64_t>("exclude_outside") != 0;
  Expr sum;
  Expr total;
  for (Index place = numerator / denominator + 1 - std::ssize(weights) / 2; Expr weight : weights) {
    if (excludes) weight = choose(Mask().require_inside({&place, 1}, {from}), weight, number(0));
    at[axis] = minimum(maximum(std::exchange(place, place + 1), 0), from - 1);
    const Expr term = weight * site.graph.read(x, at);
    sum = sum ? sum + term : term;
    total = total ? total + weight : weight;
  }
  return site.graph.compute(node.op_type, shape, excludes ? sum / total : sum);
}

/// Linear or cubic, an axis at a time. The IR has nearest neighbours.
Values resize(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const auto mode = node.get<std::string>("mode");
  const Extents shape = site.extents_of(0);
  Site::require((mode == "linear" || mode == "cubic") && node.get<int64_t>("antialias") == 0 &&
                node.find<Shape>("axes") == nullptr && shape.size() == site.source.shape.size() &&
                node.get<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch");
  const std::vector<float> scales = site.source.scales();
  Site::require(scales.empty() || scales.size() == shape.size());
  size_t x = site.input(0);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == site.source.extents[axis] && (scales.empty() || scales[axis] == 1)) continue;
    x = interpolated(site, x, axis, scales.empty() ? std::nullopt : std::optional(scales[axis]));
  }
  return site.gives(site.graph.read(x, coordinates(site.source.extents)));
}

}  // namespace

bool treats_nan_its_own_way(const onnx_io::Node& node, const onnx_io::Import& import) {
  if (!node.is("MaxPool")) return node.is("GlobalMaxPool") || node.is("ReduceMax");
  if (is_byte(import.type_of(node.inputs.front()))) return false;
  // ONNX Runtime has other kernels for images whose channels do not fill its blocks.
  constexpr int64_t kBlock = 16;
  const Shape image = import.ir_shape(node.inputs.front());
  return image.size() != 4 || image[1] % kBlock != 0 ||
         element_count(node.get<Shape>("kernel_shape")) > kMaxUnrolledTaps;
}

std::span<const NativeOperator> window_operators() {
  static constexpr auto kTable = std::to_array<NativeOperator>({
      {"AveragePool", pool},
      {"MaxPool", pool, {}, true},
      {"Resize", resize},
  });
  return kTable;
}

}  // namespace tensormend::native
