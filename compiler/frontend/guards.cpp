#include "compiler/frontend/guards.h"

#include <limits>

#include "compiler/frontend/operator_site.h"

namespace tensormend::native {
namespace {

constexpr const char* kFiniteLabel = "test for finite data";
constexpr const char* kOutlierLabel = "test for outliers";

/// With `Abs` the term is no product of two loads, so its sum is not scheduled as a matmul.
Expr square(const Expr& element) {
  const Expr magnitude = call("Abs", {element});
  return magnitude * magnitude;
}

/// Returns the maxima of `value` within `radius` of each multiple of `stride` on `axis`.
size_t add_window_maxima(Graph& graph, size_t value, size_t axis, int64_t radius, int64_t stride) {
  if (radius == 0) return value;
  Extents extents = graph.values[value].extents;
  extents[axis] = as_extent(ceil_div(extents[axis], stride));
  Indices position = coordinates(extents);
  const int64_t width = 2 * radius + 1;
  position[axis] = position[axis] * stride + Index::variable(extents.size(), width) - radius;
  return graph.compute(kOutlierLabel, extents, accumulated(), graph.read(value, position), {width},
                       Reducer::Max);
}

/// Returns the sums of squares of `value` over `channel_axes`. The result has its other axes.
size_t add_position_energies(Graph& graph, size_t value, const Shape& channel_axes) {
  const Extents extents = graph.values[value].extents;
  const size_t position_rank = std::max<size_t>(extents.size() - channel_axes.size(), 1);
  Extents positions;
  Extents channels;
  Indices index;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const bool is_channel = std::ranges::contains(channel_axes, axis);
    index.push_back(Index::variable(is_channel ? position_rank + channels.size() : positions.size(),
                                    extents[axis]));
    (is_channel ? channels : positions).push_back(extents[axis]);
  }
  if (positions.empty()) positions.emplace_back(1);
  const Expr term = square(graph.read(value, index));
  if (channels.empty()) return graph.compute(kOutlierLabel, positions, term);
  return graph.compute(kOutlierLabel, positions, accumulated(), term, channels);
}

}  // namespace

size_t add_magnitude_guard(Graph& graph, size_t value) {
  const Extents extents = graph.values[value].extents;
  const Expr magnitude = call("Abs", {graph.read(value, coordinates(extents, 1))});
  return graph.compute(kFiniteLabel, {1}, accumulated(), magnitude, extents);
}

size_t add_energy_guard(Graph& graph, size_t value) {
  const Extents extents = graph.values[value].extents;
  const Expr term = square(graph.read(value, coordinates(extents, 1)));
  return graph.compute(kFiniteLabel, {1}, accumulated(), term, extents);
}

size_t add_outlier_guard(Graph& graph, size_t value, const onnx_io::OutlierTest& test) {
  const size_t energies = add_position_energies(graph, value, test.channel_axes);
  const Shape shape = graph.values[energies].shape();
  size_t axis = shape.size() - 1;
  while (axis > 0 && shape[axis] == 1) --axis;
  const size_t windows =
      add_window_maxima(graph, energies, axis, test.window_stride - 1, test.window_stride);
  const Extents extents = graph.values[windows].extents;
  const Indices index = coordinates(extents, 1);
  const Expr window = graph.read(windows, index);
  const auto reduce_max = [&](const Expr& term) {
    return graph.compute(kOutlierLabel, {1}, accumulated(), term, extents, Reducer::Max);
  };
  const auto is_under = [](const Expr& energy, float ratio, const Expr& reference) {
    return call("Less", {energy * number(ratio), reference});
  };
  using Test = onnx_io::OutlierTest;
  const Expr peak = graph.read(reduce_max(window), {0});
  const Expr own = call("Where", {window, window, number(Test::kEnergyOfZeros)});
  Expr fails = is_under(own, Test::kMaxEnergyRatio, peak);
  if (test.reference_radius > 0) {
    const Expr nearby =
        graph.read(add_window_maxima(graph, windows, axis, test.reference_radius, 1), index);
    const Expr rest = graph.read(
        reduce_max(
            call("Where", {is_under(window, Test::kPeakEnergyRatio, peak), window, number(0)})),
        {0});
    fails = is_under(own, Test::kMaxEnergyRatio, nearby) +
            is_under(call("Where", {rest, rest, peak}), Test::kMaxEnergyRatio, peak);
  }
  return reduce_max(call("Where", {fails, number(std::numeric_limits<float>::infinity()), window}));
}

}  // namespace tensormend::native
