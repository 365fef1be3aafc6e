#include "compiler/passes/panels.h"

#include <algorithm>

#include "compiler/ir/loops.h"

namespace tensormend::native {
namespace {

constexpr int64_t kLeastRows = 8;
/// A panel with fewer rows stays in the first cache, however they lie.
constexpr int64_t kManyTerms = 256;
constexpr int64_t kLine = 16;

/// An odd number of cache lines, so that the rows fall into all sets of a cache.
Index padded(const Index& columns) {
  if (!columns.dynamic() && columns % (8 * kLine) != 0) return columns;
  return as_extent(ceil_div(columns, 2 * kLine) * 2 * kLine + kLine);
}

/// The stage of the copy, if the product gains by one. The product then reads that.
std::optional<Stage> pack_panel(Stage& stage, Graph& graph) {
  Nest& nest = stage.nest;
  const std::vector<Access> factors = nest.factors();
  const auto is_constant = [&](const Access& factor) {
    return graph.values[factor.buffer].constant();
  };
  if (factors.empty() || std::ranges::any_of(factors, is_constant) ||
      (stage.product && stage.product->as<MatMul>() == nullptr))
    return std::nullopt;
  const Access& data = factors[0];
  const Access& panel = factors[1];
  int64_t rows = 1;
  Variables own;
  std::optional<size_t> columns;
  for (const Loop& loop : nest.loops) {
    if (!panel.mentions(loop.variable)) {
      if (!loop.reduces) rows *= loop.extent;
    } else if (loop.reduces || data.mentions(loop.variable) || columns) {
      own.push_back(loop.variable);
    } else {
      columns = loop.variable;
    }
  }
  if (!columns || own.empty() || rows < kLeastRows || nest.loop(*columns).extent < kLeastRows)
    return std::nullopt;
  const Access flat{.at = {graph.values[panel.buffer].offset(panel.at)}};
  const bool spread = nest.iterations(true) >= kManyTerms &&
                      stride_of(flat, own.back(), nest) > 2 * nest.loop(*columns).extent;
  if (stride_of(flat, *columns, nest) == 1 && !spread) return std::nullopt;

  own.push_back(*columns);
  Extents shape = each(own, [&](size_t variable) { return nest.loop(variable).count(); });
  Nest copy = Nest::over(graph.values.size(), shape);
  shape.back() = padded(shape.back());
  graph.add({.extents = shape});
  Indices renamed = nest.variables();
  for (size_t axis = 0; axis < own.size(); ++axis) renamed[own[axis]] = copy.store.at[axis];
  copy.value = load(panel.substitute(renamed));
  const Access packed{copy.store.buffer,
                      each(own, [&](size_t variable) { return nest.loop(variable).index(); })};
  nest.term = call("Mul", {load(data), load(packed)});
  return Stage{std::move(copy), "panel"};
}

}  // namespace

void pack_panels(Graph& graph) {
  for (auto place = graph.steps.begin(); place != graph.steps.end(); ++place) {
    auto* stage = std::get_if<Stage>(&*place);
    if (auto copy = stage == nullptr ? std::nullopt : pack_panel(*stage, graph))
      graph.steps.emplace(place, std::move(*copy));
  }
}

}  // namespace tensormend::native
