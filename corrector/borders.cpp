#include "corrector/borders.h"

#include <algorithm>
#include <array>

#include "mltp/build.h"
#include "mltp/restrict.h"

namespace tensormend {
namespace {

/// For each axis, the widths at its start and at its end.
using Frame = std::vector<std::array<int64_t, 2>>;

Frame frame_around(std::span<const Box> wrong, const Shape& shape) {
  Frame frame(shape.size());
  for (const Box& box : wrong) {
    struct Strip {
      double share;
      int64_t* side;
      int64_t width;
    };
    std::vector<Strip> strips;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::array widths{box[axis].last() + 1, shape[axis] - box[axis].start};
      for (const size_t side : {0, 1}) {
        strips.push_back({static_cast<double>(widths[side]) / static_cast<double>(shape[axis]),
                          &frame[axis][side], widths[side]});
      }
    }
    const Strip thinnest = std::ranges::min(strips, {}, &Strip::share);
    *thinnest.side = std::max(*thinnest.side, thinnest.width);
  }
  return frame;
}

/// The original at one end of an axis. It is cut out at the typical size, and then reads the same
/// end of the real input.
Tensor strip_of(const Tensor& original, size_t axis, bool at_end, int64_t width) {
  Binding typical;
  for (const Index& symbol : free_symbols(original->extents[axis]))
    typical[symbol] = symbol.typical();
  const Tensor fixed = with_symbols(original, typical);
  Box box = whole(fixed->shape);
  box[axis] = {.start = at_end ? fixed->shape[axis] - width : 0, .count = width};

  const Tensor x = varying_nodes(original).front();
  const Tensor stand_in = with_symbols(x, typical);
  Indices at = coordinates(stand_in->extents);
  for (size_t i = 0; at_end && i < at.size(); ++i)
    at[i] = at[i] + x->extents[i] - stand_in->extents[i];
  return substitute(restrict_to(fixed, box), stand_in, view(x, stand_in->extents, at));
}

}  // namespace

Tensor correct_borders(const Tensor& original, const Tensor& mutant, std::span<const Box> wrong) {
  Tensor result = mutant;
  const Frame frame = frame_around(wrong, original->shape);
  for (size_t axis = 0; axis < frame.size(); ++axis) {
    const auto [before, after] = frame[axis];
    if (before + after == 0) continue;
    std::vector<Tensor> parts{narrow(result, axis, before, result->extents[axis] - before - after)};
    if (before > 0) parts.insert(parts.begin(), strip_of(original, axis, false, before));
    if (after > 0) parts.push_back(strip_of(original, axis, true, after));
    const Tensor joined = make(Concat{static_cast<int64_t>(axis)}, std::move(parts));
    result = narrow(joined, axis, 0, original->extents[axis]);
  }
  return result;
}

}  // namespace tensormend
