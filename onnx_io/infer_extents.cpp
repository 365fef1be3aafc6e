#include "onnx_io/infer_extents.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

#include "mltp/build.h"
#include "onnx_io/einsum.h"

namespace tensormend::onnx_io {
namespace {

using Outputs = std::vector<Extents>;

Extents input_extents(const Site& site, size_t i) {
  const std::optional<Extents> extents =
      site.node.has_input(i) ? site.import.extents_of(site.node.inputs[i]) : std::nullopt;
  Site::require(extents.has_value());
  return extents.value_or(Extents());
}

/// Two dynamic extents are taken to be equal, unless one is typically 1 and the other is not.
Extents joined(const Site& site, Extents a, Extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto [own, other] : std::views::zip(std::views::reverse(a), std::views::reverse(b))) {
    if (own == 1 || own.typical() < other.typical() || (other != 1 && other.is_constant()))
      std::swap(own, other);
    if (other != 1) site.assume_equal(other, other.typical() == own.typical() ? own : Index(1));
  }
  return a;
}

Outputs broadcast(const Site& site) {
  Extents result;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    if (site.node.has_input(i)) result = joined(site, result, input_extents(site, i));
  }
  return {result};
}

Outputs like_the_input(const Site& site) { return {input_extents(site, 0)}; }

Outputs expand(const Site& site) {
  return {joined(site, input_extents(site, 0), site.sizes("shape", 1))};
}

/// A QLinear operator has a scale and a zero point after each operand.
size_t second_operand(const Site& site) { return site.node.op_type.starts_with("QLinear") ? 3 : 1; }

Outputs quantized_pair(const Site& site) {
  return {joined(site, input_extents(site, 0), input_extents(site, second_operand(site)))};
}

Outputs quantized_conv(const Site& site) {
  const std::vector operands{input_extents(site, 0), input_extents(site, second_operand(site))};
  Site::require(operands[1].size() >= 3);
  const Conv conv{site.padded_window(input("", operands[0]), spatial(operands[1].fixed()))};
  return {each(conv.result_shape(operands), as_extent)};
}

Outputs matmul_of_blocks(const Site& site) {
  Extents x = input_extents(site, 0);
  Site::require(!x.empty());
  x.back() = checked(site.node.get<int64_t>("N"));
  return {x};
}

Outputs matmul(const Site& site) {
  const Extents a = input_extents(site, 0);
  const Extents b = input_extents(site, second_operand(site));
  const auto batch = [](const Extents& x) {
    return Extents(x.begin(), x.end() - std::min<ptrdiff_t>(std::ssize(x), 2));
  };
  Extents result = joined(site, batch(a), batch(b));
  if (a.size() > 1) result.push_back(a.end()[-2]);
  if (b.size() > 1) result.push_back(b.back());
  return {result};
}

Outputs reshape(const Site& site) {
  const Extents x = input_extents(site, 0);
  Indices result = site.sizes("shape", 1);
  for (size_t axis = 0; axis < std::min(result.size(), x.size()); ++axis) {
    if (result[axis] == 0 && site.node.get<int64_t>("allowzero") == 0) result[axis] = x[axis];
  }
  if (const auto open = std::ranges::find(result, Index(-1)); open != result.end()) {
    *open = 1;
    *open = x.product() / Extents(result).product();
  }
  return {result};
}

Outputs flatten(const Site& site) {
  const Extents x = input_extents(site, 0);
  const auto given = site.node.get<int64_t>("axis", 1);
  const auto cut = x.begin() + (given == std::ssize(x) ? given : Site::axis(given, x.size()));
  return {{Extents(x.begin(), cut).product(), Extents(cut, x.end()).product()}};
}

/// The given axes in rising order, each once.
std::set<int64_t> axes_among(const Shape& given, size_t rank) {
  std::set<int64_t> axes;
  for (const int64_t axis : given) axes.insert(Site::axis(axis, rank));
  return axes;
}

Outputs squeeze(const Site& site) {
  Extents x = input_extents(site, 0);
  const Shape given = site.list("axes", 1);
  const std::set<int64_t> axes = axes_among(given, x.size());
  for (int64_t axis = std::ssize(x); axis-- > 0;) {
    if (given.empty() ? x[axis].typical() == 1 : axes.contains(axis)) {
      site.assume_equal(x[axis], 1);
      x.erase(x.begin() + axis);
    } else if (given.empty()) {
      site.assume(x[axis] - 2);
    }
  }
  return {x};
}

Outputs unsqueeze(const Site& site) {
  Extents x = input_extents(site, 0);
  const Shape given = site.list("axes", 1);
  for (const int64_t axis : axes_among(given, x.size() + given.size())) {
    Site::require(axis <= std::ssize(x));
    x.insert(x.begin() + axis, 1);
  }
  return {x};
}

Outputs slice(const Site& site) {
  Extents x = input_extents(site, 0);
  const Indices starts = site.sizes("starts", 1);
  const Indices ends = site.sizes("ends", 2);
  const Shape axes = site.list("axes", 3);
  const Shape steps = site.node.has_input(4) ? site.list("steps", 4) : Shape(starts.size(), 1);
  Site::require(ends.size() == starts.size() && steps.size() == starts.size() &&
                (axes.empty() || axes.size() == starts.size()));
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    Index& extent = x[Site::axis(axes.empty() ? i : axes[i], x.size())];
    const int64_t back = steps[i] < 0 ? 1 : 0;
    const Index first = site.position(starts[i], extent, 0, extent - back);
    const Index end = site.position(ends[i], extent, -back, extent - back);
    Site::require(steps[i] != 0 && std::abs(steps[i]) < kMaxExtent);
    extent = as_extent(ceil_div(back == 0 ? end - first : first - end, std::abs(steps[i])));
  }
  return {x};
}

Outputs pad(const Site& site) {
  Extents x = input_extents(site, 0);
  const Indices pads = site.sizes("pads", 1);
  const Shape axes = site.list("axes", 3);
  const int64_t count = std::ssize(axes.empty() ? x.typical() : axes);
  Site::require(std::ssize(pads) == 2 * count);
  for (int64_t i = 0; i < count; ++i) {
    Index& extent = x[Site::axis(axes.empty() ? i : axes[i], x.size())];
    extent = as_extent(extent + pads[i] + pads[i + count]);
  }
  return {x};
}

Outputs move_blocks(const Site& site) {
  const Extents x = input_extents(site, 0);
  const auto block = site.node.get<int64_t>("blocksize");
  Site::require(x.size() == 4 && block >= 1 && block < kMaxExtent);
  if (site.node.op_type == "DepthToSpace")
    return {{x[0], x[1].fixed() / (block * block), x[2] * block, x[3] * block}};
  for (const Index& extent : spatial(x)) site.assume_equal(extent % block, 0);
  return {{x[0], x[1] * (block * block), x[2] / block, x[3] / block}};
}

/// To given sizes, or by whole scales.
Outputs resize(const Site& site) {
  Extents x = input_extents(site, 0);
  Site::require(site.node.find<Shape>("axes") == nullptr &&
                site.node.get<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch" &&
                site.node.get<std::string>("coordinate_transformation_mode") !=
                    "tf_crop_and_resize");
  if (site.node.has_input(3)) return {site.sizes("sizes", 3)};
  const std::vector<float> scales = site.scales();
  Site::require(scales.size() == x.size());
  for (auto [extent, scale] : std::views::zip(x, scales)) {
    Site::require(scale == std::floor(scale) && scale >= 1 &&
                  scale < static_cast<float>(kMaxExtent));
    extent = extent * static_cast<int64_t>(scale);
    // ONNX Runtime multiplies in float32.
    site.assume((1 << std::numeric_limits<float>::digits) - extent);
  }
  return {x};
}

Outputs reduce(const Site& site) {
  Extents x = input_extents(site, 0);
  const Shape given = site.list("axes", 1);
  if (given.empty() && site.node.get<int64_t>("noop_with_empty_axes") != 0) return {x};
  const std::set<int64_t> axes = axes_among(given, x.size());
  for (int64_t axis = std::ssize(x); axis-- > 0;) {
    if (!given.empty() && !axes.contains(axis)) continue;
    x[axis] = 1;
    if (site.node.get<int64_t>("keepdims", 1) == 0) x.erase(x.begin() + axis);
  }
  return {x};
}

Outputs global_pool(const Site& site) {
  Extents x = input_extents(site, 0);
  std::ranges::fill(x | std::views::drop(2), 1);
  return {x};
}

Outputs pool(const Site& site) {
  const Tensor x = input("", input_extents(site, 0));
  const auto taps = site.node.get<Shape>("kernel_shape");
  const Window window = site.padded_window(x, taps);
  Site::require(taps.size() == window.strides.size());
  Extents result = x->extents;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Index room = x->extents[axis + 2] + window.before[axis] + window.after[axis] -
                       window.reach(axis, taps[axis]);
    site.assume(room);
    result[axis + 2] = as_extent(
        (room + stride + (site.node.get<int64_t>("ceil_mode") != 0 ? stride - 1 : 0)) / stride);
  }
  return {result};
}

Outputs split(const Site& site) {
  const Extents x = input_extents(site, 0);
  const int64_t axis = Site::axis(site.node.get<int64_t>("axis"), x.size());
  const auto count = std::ssize(site.node.outputs);
  Indices lengths = site.sizes("split", 1);
  if (lengths.empty()) lengths.assign(count, x[axis] / count);
  site.assume_equal(std::ranges::fold_left(lengths, Index(), std::plus()), x[axis]);
  Outputs parts(lengths.size(), x);
  for (auto [part, length] : std::views::zip(parts, lengths)) part[axis] = as_extent(length);
  return parts;
}

Outputs gather(const Site& site) {
  const Extents table = input_extents(site, 0);
  const auto axis = table.begin() + Site::axis(site.node.get<int64_t>("axis"), table.size());
  return {
      chain(Indices(table.begin(), axis), input_extents(site, 1), Indices(axis + 1, table.end()))};
}

Outputs like_the_indices(const Site& site) { return {input_extents(site, 1)}; }

Outputs constant_of_shape(const Site& site) { return {site.sizes("", 0)}; }

Outputs range(const Site& site) {
  const auto bound = [&](size_t i) {
    Site::require(!is_floating(site.import.type_of(site.node.inputs.at(i))));
    return site.sizes("", i).at(0);
  };
  const int64_t step = bound(2).fixed();
  Site::require(step != 0);
  return {{ceil_div(step > 0 ? bound(1) - bound(0) : bound(0) - bound(1), std::abs(step))}};
}

Outputs tile(const Site& site) {
  Extents x = input_extents(site, 0);
  const Extents repeats = site.sizes("", 1);
  Site::require(repeats.size() == x.size());
  for (auto [extent, count] : std::views::zip(x, repeats)) extent = extent * count;
  return {x};
}

Outputs transposed(const Site& site) {
  const Extents x = input_extents(site, 0);
  if (site.node.find<Shape>("perm") == nullptr) return {Extents(x.rbegin(), x.rend())};
  return {each(site.node.get<Shape>("perm"),
               [&](int64_t axis) { return x[Site::axis(axis, x.size())]; })};
}

Outputs concat(const Site& site) {
  Extents result = input_extents(site, 0);
  const int64_t axis = Site::axis(site.node.get<int64_t>("axis"), result.size());
  for (size_t i = 1; i < site.node.inputs.size(); ++i) {
    Site::require(input_extents(site, i).size() == result.size());
    result[axis] = result[axis] + input_extents(site, i)[axis];
  }
  return {Indices(result)};
}

struct ExtentRule {
  std::string_view op_types;  ///< With spaces between.
  Outputs (*infer)(const Site&);
};

constexpr auto kExtentRules = std::to_array<ExtentRule>({
    {"Add Clip Div Max Min Mul Pow PRelu Sub Sum Where", broadcast},
    {"And Equal Greater GreaterOrEqual Less LessOrEqual Or Xor", broadcast},
    {"Abs Cast Cos Exp Gelu HardSigmoid Identity IsNaN Log Neg Not Reciprocal Sin Softplus Sqrt",
     like_the_input},
    {"CumSum LogSoftmax Softmax Trilu", like_the_input},
    {"GroupNormalization InstanceNormalization LayerNormalization RMSNormalization",
     like_the_input},
    {"AveragePool MaxPool", pool},
    {"Concat", concat},
    {"ConstantOfShape", constant_of_shape},
    {"DepthToSpace SpaceToDepth", move_blocks},
    {"Einsum", [](const Site& site) { return Outputs{Einsum::of(site).result}; }},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Gather", gather},
    {"GatherElements", like_the_indices},
    {"GlobalAveragePool GlobalMaxPool", global_pool},
    {"MatMul MatMulInteger QLinearMatMul", matmul},
    {"MatMulNBits", matmul_of_blocks},
    {"ConvInteger QLinearConv", quantized_conv},
    {"QLinearAdd QLinearMul", quantized_pair},
    {"DequantizeLinear QLinearLeakyRelu QLinearSigmoid QuantizeLinear", like_the_input},
    {"DynamicQuantizeLinear",
     [](const Site& site) { return Outputs{input_extents(site, 0), {}, {}}; }},
    {"Pad", pad},
    {"Range", range},
    {"ReduceMax ReduceMean ReduceSum", reduce},
    {"Reshape", reshape},
    {"Resize Upsample", resize},
    {"Slice", slice},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transposed},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

std::vector<Extents> infer_extents(const Site& site) {
  const auto* rule = std::ranges::find_if(kExtentRules, [&](const ExtentRule& row) {
    return fmt::format(" {} ", row.op_types).contains(fmt::format(" {} ", site.node.op_type));
  });
  return rule == kExtentRules.end() ? Outputs() : rule->infer(site);
}

}  // namespace tensormend::onnx_io
