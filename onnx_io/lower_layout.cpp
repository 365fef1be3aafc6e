#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "mltp/build.h"
#include "onnx_io/lower.h"

namespace tensormend::onnx_io {
namespace {

/// The given axes, or else the first `count`.
Shape axes_of(Shape given, size_t count, size_t rank) {
  if (given.empty()) {
    given.resize(count);
    std::ranges::iota(given, 0);
  }
  Site::require(given.size() == count);
  for (int64_t& axis : given) axis = Site::axis(axis, rank);
  return given;
}

Tensor lower_reshape(const Site& site) { return reshape(site.operand(0), site.extents); }

Tensor lower_expand(const Site& site) {
  const Tensor x = site.broadcast(0);
  Site::require(x->shape.size() <= site.shape.size());
  return view(x, site.extents, broadcast_position(coordinates(site.extents), x->extents));
}

Tensor lower_transpose(const Site& site) {
  Shape reversed(site.shape.size());
  std::ranges::iota(reversed, 0);
  std::ranges::reverse(reversed);
  return transpose(site.operand(0), site.node.get("perm", reversed));
}

Tensor lower_slice(const Site& site) {
  const Tensor x = site.operand(0);
  const Indices starts = site.sizes("starts", 1);
  const Shape axes = axes_of(site.list("axes", 3), starts.size(), site.shape.size());
  const Shape steps = site.node.has_input(4) ? site.list("steps", 4) : Shape(starts.size(), 1);
  Site::require(steps.size() == starts.size() && x->shape.size() == site.shape.size());
  Indices at = coordinates(site.extents);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Index& extent = x->extents[axes[i]];
    at[axes[i]] = at[axes[i]] * steps[i] + site.position(starts[i], extent, 0, extent - 1);
  }
  return view(x, site.extents, at);
}

Tensor lower_pad(const Site& site) {
  const Tensor x = site.operand(0);
  const Indices pads = site.sizes("pads", 1);
  const Shape axes = axes_of(site.list("axes", 3), pads.size() / 2, site.shape.size());
  const auto mode = site.node.get<std::string>("mode", "constant");
  const bool nonzero_fill = site.node.has_input(2)
                                ? site.constant(2).size() > 0 && site.constant(2).at(0) != 0
                                : site.node.get("value", 0.0F) != 0;
  Site::require(x->shape.size() == site.shape.size() && !(mode == "constant" && nonzero_fill));
  Indices at = coordinates(site.extents);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Index last = x->extents[axes[i]] - 1;
    const Index least = minimum(pads[i], pads[i + axes.size()]);
    const Index most = maximum(pads[i], pads[i + axes.size()]);
    Index& index = at[axes[i]];
    index = index - pads[i];
    if (mode == "constant") continue;
    site.assume(least);
    if (mode == "edge") {
      index = minimum(maximum(index, 0), last);
    } else if (mode == "reflect") {
      site.assume(last - most);
      const Index unfolded = maximum(index, -index);
      index = minimum(unfolded, 2 * last - unfolded);
    } else {
      Site::require(mode == "wrap");
      index = index % (last + 1);
    }
  }
  return view(x, site.extents, at);
}

Tensor lower_depth_to_space(const Site& site) {
  const Tensor x = site.operand(0);
  const auto block = site.node.get<int64_t>("blocksize");
  Site::require(x->shape.size() == 4 && block >= 1);
  if (site.node.get<std::string>("mode", "DCR") == "CRD") {
    return depth_to_space(x, {block, block}, spatial(site.extents), {0, 0});
  }
  const Indices i = coordinates(site.extents);
  const Index channel = (i[2] % block * block + i[3] % block) * site.extents[1].fixed() + i[1];
  return view(x, site.extents, {i[0], channel, i[2] / block, i[3] / block});
}

Tensor lower_space_to_depth(const Site& site) {
  const Tensor x = site.operand(0);
  const auto block = site.node.get<int64_t>("blocksize");
  Site::require(x->shape.size() == 4 && block >= 1);
  const Indices i = coordinates(site.extents);
  const Indices digits = to_digits(i[1], {block, block, x->extents[1]});
  return view(x, site.extents,
              {i[0], digits[2], i[2] * block + digits[0], i[3] * block + digits[1]});
}

/// Nearest-neighbour resizing by whole factors, in the modes that then repeat each element.
Tensor lower_resize(const Site& site) {
  const Node& node = site.node;
  const Tensor x = site.operand(0);
  const bool modern = node.op_type == "Resize" && site.opset() >= 11;
  const auto mapping =
      node.get<std::string>("coordinate_transformation_mode", modern ? "half_pixel" : "asymmetric");
  const auto rounding =
      node.get<std::string>("nearest_mode", modern ? "round_prefer_floor" : "floor");
  const bool centred = mapping == "half_pixel" || mapping == "pytorch_half_pixel";
  Site::require(
      node.get<std::string>("mode", "nearest") == "nearest" &&
      (centred ? rounding.starts_with("round") : mapping == "asymmetric" && rounding == "floor") &&
      node.get<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch" &&
      x->shape.size() == site.shape.size());
  // A scale of 2.1 can give the same shape as 2, and other positions.
  Site::require(
      std::ranges::all_of(site.scales(), [](float scale) { return scale == std::floor(scale); }));
  Indices at = coordinates(site.extents);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const int64_t factor = site.shape[axis] / x->shape[axis];
    Site::require(factor >= 1);
    site.assume_equal(site.extents[axis], x->extents[axis] * factor);
    at[axis] = at[axis] / factor;
  }
  return view(x, site.extents, at);
}

Tensor lower_tile(const Site& site) {
  const Tensor x = site.operand(0);
  Indices at = coordinates(site.extents);
  Site::require(at.size() == x->shape.size());
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] % x->extents[axis];
  return view(x, site.extents, at);
}

Tensor lower_concat(const Site& site) {
  std::vector<Tensor> parts;
  const int64_t axis = Site::axis(site.node.get<int64_t>("axis"), site.shape.size());
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const Tensor part = site.operand(i);
    Extents wanted = site.operand(0)->extents;
    Site::require(part->shape.size() == site.shape.size() && wanted.size() == site.shape.size());
    wanted[axis] = part->extents[axis];
    parts.push_back(site.fitted(part, wanted));
  }
  return make(Concat{axis}, parts);
}

}  // namespace

std::span<const Lowering> layout_lowerings() {
  static constexpr auto kTable = std::to_array<Lowering>({
      {"Concat", lower_concat},
      {"DepthToSpace", lower_depth_to_space},
      {"Expand", lower_expand},
      {"Flatten", lower_reshape},
      {"Identity", lower_reshape},
      {"Pad", lower_pad},
      {"Reshape", lower_reshape},
      {"Resize", lower_resize},
      {"Slice", lower_slice},
      {"SpaceToDepth", lower_space_to_depth},
      {"Squeeze", lower_reshape},
      {"Tile", lower_tile},
      {"Transpose", lower_transpose},
      {"Unsqueeze", lower_reshape},
      {"Upsample", lower_resize},
  });
  return kTable;
}

}  // namespace tensormend::onnx_io
