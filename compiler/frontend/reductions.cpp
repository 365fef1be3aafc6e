// Operators that sum or maximize along whole axes.

#include <array>
#include <ranges>

#include "compiler/frontend/operator_site.h"
#include "onnx_io/einsum.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;
using Values = std::vector<size_t>;

/// Reductions of tensors of one shape, over some of its axes. Those stay, with an extent of 1.
struct Reduction {
  Reduction(const OperatorSite& where, const Shape& axes)
      : Reduction(where, where.extents_of(0), axes) {}
  Reduction(const OperatorSite& where, Extents shape, const Shape& axes)
      : site(where), whole(std::move(shape)), kept(whole) {
    at = coordinates(whole);
    for (const int64_t given : axes) {
      const int64_t axis = Site::axis(given, whole.size());
      if (kept[axis] == 1) continue;  // or it is named twice
      at[axis] = Index::variable(whole.size() + summed.size(), whole[axis]);
      summed.push_back(std::exchange(kept[axis], 1));
    }
  }

  /// `element` is in terms of the whole shape's coordinates, and so is the result.
  [[nodiscard]] Expr of(Reducer reducer, const Expr& element, const Expr& result) const {
    const size_t value = site.graph.compute(site.source.node.op_type, kept, result,
                                            substitute(element, at), summed, reducer);
    return site.graph.read_broadcast(value, whole);
  }
  [[nodiscard]] Expr mean_so_far() const { return accumulated() / count_of(summed.product()); }

  const OperatorSite& site;
  Extents whole;
  Extents kept;
  Extents summed;
  Indices at;
};

Shape axes_from(int64_t first, const OperatorSite& site) {
  const size_t rank = site.graph.values[site.input(0)].shape().size();
  return {std::from_range, std::views::iota(Site::axis(first, rank), static_cast<int64_t>(rank))};
}

Reduction rows_of_softmax(const OperatorSite& site) {
  const bool one_axis = site.source.opset() >= 13;
  const auto axis = site.source.node.get<int64_t>("axis", one_axis ? -1 : 1);
  return {site, one_axis ? Shape{axis} : axes_from(axis, site)};
}

Values softmax(const OperatorSite& site) {
  const Reduction rows = rows_of_softmax(site);
  const Expr x = site.element(0);
  const Expr largest = rows.of(Reducer::Max, x, accumulated());
  // A later Log or comparison can tell a subnormal weight from zero.
  const bool is_sensitive = site.source.import.get_exactness(site.source.node.outputs.front()) !=
                            onnx_io::Exactness::Tolerance;
  const Expr powers = site.graph.read_broadcast(
      site.gives(call(is_sensitive ? "Exp" : "FlushingExp", {x - largest})).front(), rows.whole);
  return site.gives(powers * rows.of(Reducer::Sum, powers, number(1) / accumulated()));
}

/// Of the mean that is being summed, and the node's epsilon.
Expr reciprocal_root(const Reduction& rows) {
  return number(1) /
         call("Sqrt", {rows.mean_so_far() + number(rows.site.source.node.get("epsilon", 1e-5F))});
}

/// In two passes, since the mean of squares less the squared mean can lose all its digits.
struct Moments {
  Moments(const Reduction& rows, const Expr& x) {
    mean = rows.of(Reducer::Sum, x, rows.mean_so_far());
    const Expr centred = x - mean;
    scale = rows.of(Reducer::Sum, centred * centred, reciprocal_root(rows));
    standardized = centred * scale;
  }

  Expr mean;
  Expr scale;  ///< One over the standard deviation.
  Expr standardized;
};

Values layer_normalization(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  Site::require(node.get<int64_t>("stash_type", 1) == 1);
  const auto [mean, scale, standardized] =
      Moments({site, axes_from(node.get<int64_t>("axis", -1), site)}, site.element(0));
  const Expr scaled = standardized * site.element(1);
  return chain(site.gives(node.has_input(2) ? scaled + site.element(2) : scaled),
               Values{mean->as<Load>()->access.buffer, scale->as<Load>()->access.buffer});
}

Values instance_normalization(const OperatorSite& site) {
  const Expr standard = Moments({site, axes_from(2, site)}, site.element(0)).standardized;
  const auto per_channel = [&](size_t i) {
    Site::require(site.extents_of(i) == Extents{site.source.extents[1]});
    return site.graph.read(site.input(i), {Index::variable(1, site.source.extents[1])});
  };
  return site.gives(standard * per_channel(1) + per_channel(2));
}

/// A maximum, or a mean. The IR has the means of a static number of elements.
Values reduced_over(const OperatorSite& site, const Shape& axes) {
  const Reduction rows(site, axes);
  const Extents& shape = site.source.extents;
  Site::require(shape.product() == rows.kept.product());
  const Expr x = site.graph.read_broadcast(site.input(0), rows.whole);
  const Expr result = site.source.node.op_type.contains("Max")
                          ? rows.of(Reducer::Max, x, accumulated())
                          : rows.of(Reducer::Sum, x, rows.mean_so_far());
  return site.gives(
      substitute(result, to_digits(from_digits(coordinates(shape), shape), rows.kept)));
}

Values reduce(const OperatorSite& site) {
  const Shape axes = site.source.list("axes", 1);
  Site::require(site.source.node.get<int64_t>("noop_with_empty_axes") == 0);
  return reduced_over(site, axes.empty() ? axes_from(0, site) : axes);
}

Values log_softmax(const OperatorSite& site) {
  const Reduction rows = rows_of_softmax(site);
  const Expr centred = site.element(0) - rows.of(Reducer::Max, site.element(0), accumulated());
  return site.gives(centred - rows.of(Reducer::Sum, call("FlushingExp", {centred}),
                                      call("Log", {accumulated()})));
}

Values rms_normalization(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  Site::require(node.get<int64_t>("stash_type", 1) == 1);
  const Reduction rows(site, axes_from(node.get<int64_t>("axis", -1), site));
  const Expr x = site.element(0);
  return site.gives(x * rows.of(Reducer::Sum, x * x, reciprocal_root(rows)) * site.element(1));
}

Values group_normalization(const OperatorSite& site) {
  const Extents shape = site.extents_of(0);
  const auto groups = site.source.node.get<int64_t>("num_groups");
  Site::require(shape.size() >= 2 && groups > 0 && shape[1] % groups == 0 &&
                site.source.node.get<int64_t>("stash_type", 1) == 1);
  const int64_t size = shape[1].fixed() / groups;
  const Extents grouped = chain(Indices{shape[0], groups, size}, spatial(shape));
  Indices at = coordinates(grouped);
  at[1] = at[1] * size + at[2];
  at.erase(at.begin() + 2);
  const Reduction rows(site, grouped, {std::from_range, std::views::iota(2Z, std::ssize(grouped))});
  const Expr standard = Moments(rows, site.graph.read(site.input(0), at)).standardized;
  at = coordinates(shape);
  const Index channel = std::exchange(at[1], at[1] / size);
  at.insert(at.begin() + 2, channel % size);
  // Up to opset 20 there is a scale for each group.
  const auto parameter = [&](size_t i) {
    const bool by_group = site.source.opset() < 21;
    Site::require(site.extents_of(i) == Extents{by_group ? groups : shape[1]});
    return site.graph.read(site.input(i), {by_group ? at[1] : channel});
  };
  return site.gives(substitute(standard, at) * parameter(1) + parameter(2));
}

/// Of one or two operands. More would need an order of contraction.
Values einsum(const OperatorSite& site) {
  const onnx_io::Einsum sum = onnx_io::Einsum::of(site.source);
  Site::require(site.inputs.size() <= 2);
  Expr term;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const Expr factor = site.graph.read(site.input(i), sum.positions[i]);
    term = term ? term * factor : factor;
  }
  if (sum.summed.empty()) return site.gives(term);
  return {site.graph.compute("Einsum", sum.result, accumulated(), term, sum.summed)};
}

/// The sums of `element` before each position on an axis, and with it if `inclusive`. Each is the
/// sum within its block, and that of the blocks before, which are scanned in turn.
Expr scanned(const OperatorSite& site, const Expr& element, const Extents& shape, size_t axis,
             bool inclusive, int levels) {
  constexpr int64_t kBlock = 8;
  const auto stage = [&](const Extents& extents, const Index& summed, const Index& place,
                         const Mask& where, const Expr& before) {
    Indices at = coordinates(extents);
    at[axis] = place;
    const size_t value =
        site.graph.compute("CumSum", extents, before ? before + accumulated() : accumulated(),
                           masked(substitute(element, at), where), {summed});
    return site.graph.read(value, coordinates(extents));
  };
  const Index i = coordinates(shape)[axis];
  const Index last = inclusive ? i : i - 1;
  if (levels == 0 || shape[axis].range().max <= kBlock) {
    const Index j = Index::variable(shape.size(), shape[axis]);
    return stage(shape, shape[axis], j, Mask().require(last - j), nullptr);
  }
  const Index j = Index::variable(shape.size(), kBlock);
  Extents blocks = shape;
  blocks[axis] = as_extent(ceil_div(shape[axis], kBlock));
  const Index member = coordinates(blocks)[axis] * kBlock + j;
  const Expr totals =
      stage(blocks, kBlock, member, Mask().require(shape[axis] - 1 - member), nullptr);
  Indices block = coordinates(shape);
  block[axis] = i / kBlock;
  const Expr before = substitute(scanned(site, totals, blocks, axis, false, levels - 1), block);
  const Index own = i / kBlock * kBlock + j;
  return stage(shape, kBlock, own, Mask().require(last - own), before);
}

Values cumulative_sum(const OperatorSite& site) {
  constexpr int kLevels = 4;
  const onnx_io::Node& node = site.source.node;
  const Extents shape = site.extents_of(0);
  const Shape given = site.source.list("", 1);
  Site::require(given.size() == 1);
  const size_t axis = Site::axis(given.front(), shape.size());
  Indices at = coordinates(shape);
  if (node.get<int64_t>("reverse") != 0) at[axis] = shape[axis] - 1 - at[axis];
  const Expr sums = scanned(site, site.graph.read(site.input(0), at), shape, axis,
                            node.get<int64_t>("exclusive") == 0, kLevels);
  return site.gives(substitute(sums, at));
}

}  // namespace

std::span<const NativeOperator> reduction_operators() {
  using S = const OperatorSite&;
  static constexpr auto kTable = std::to_array<NativeOperator>({
      {"CumSum", cumulative_sum, 0},
      {"Einsum", einsum},
      {"GlobalAveragePool", [](S s) { return reduced_over(s, axes_from(2, s)); }},
      {"GlobalMaxPool", [](S s) { return reduced_over(s, axes_from(2, s)); }},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", layer_normalization},
      {"LogSoftmax", log_softmax},
      {"ReduceMax", reduce},
      {"ReduceMean", reduce},
      {"RMSNormalization", rms_normalization},
      {"Softmax", softmax},
  });
  return kTable;
}

}  // namespace tensormend::native
