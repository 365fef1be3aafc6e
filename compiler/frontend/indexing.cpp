// Operators that move elements in ways that the IR does not have, or of types that it does not.

#include <algorithm>
#include <array>

#include "compiler/frontend/from_program.h"
#include "compiler/frontend/operator_site.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;
using Values = std::vector<size_t>;

/// With a constant that is not zero. The IR has all other padding.
Values pad(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const Extents source = site.extents_of(0);
  const Indices pads = site.source.sizes("pads", 1);
  Site::require(node.get<std::string>("mode", "constant") == "constant" && !node.has_input(3) &&
                pads.size() == 2 * source.size() && source.size() == site.source.shape.size());
  Indices at = coordinates(site.source.extents);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] - pads[axis];
  const Expr fill = node.has_input(2) ? site.element(2) : number(node.get("value", 0.0F));
  return site.gives(
      choose(Mask().require_inside(at, source), site.graph.read(site.input(0), at), fill));
}

Values split(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const size_t axis = Site::axis(node.get<int64_t>("axis"), site.source.shape.size());
  Values parts;
  Index start = 0;
  for (const std::string& name : node.outputs) {
    const Extents shape = site.source.import.extents_of(name).value_or(Extents());
    Site::require(is_allowed(shape.typical()) && shape.size() == site.source.shape.size());
    Indices at = coordinates(shape);
    at[axis] = at[axis] + std::exchange(start, start + shape[axis]);
    parts.push_back(site.graph.compute(node.op_type, shape, site.graph.read(site.input(0), at)));
  }
  site.source.assume_equal(start, site.extents_of(0)[axis]);
  return parts;
}

/// The first input at `at`, and further along an axis by the second input's element at `index`.
Values looked_up(const OperatorSite& site, int64_t axis, Indices at, Indices index) {
  Graph& graph = site.graph;
  const Extents table = site.extents_of(0);
  const Index& rows = table[axis];
  const int64_t stride = table.strides()[axis].fixed();
  Site::require(is_integer(graph.values[site.input(1)].type));
  graph.values[site.input(0)].pinned = true;
  const Port port = graph.port(site.source.node.inputs[1], site.input(1));
  const auto [checked, is_new] =
      graph.values[port.buffer].indexed_rows.emplace(rows.typical(), rows);
  site.source.assume_equal(checked->second, rows);
  if (is_new)
    graph.steps.emplace_back(
        Launch{site.source.node.op_type + "'s indices", RangeCheck{port, rows.typical()}});
  return site.gives(expr({Lookup{.table = {site.input(0), std::move(at)},
                                 .index = {port.buffer, std::move(index)},
                                 .stride = stride,
                                 .extent = rows}}));
}

Values gather(const OperatorSite& site) {
  Graph& graph = site.graph;
  const Extents table = site.extents_of(0);
  const Value indices = graph.values[site.inputs.at(1)];
  const int64_t axis = Site::axis(site.source.node.get<int64_t>("axis"), table.size());
  const Indices out = coordinates(site.source.extents);
  Site::require(out.size() + 1 == table.size() + indices.extents.size() &&
                is_integer(indices.type));
  const auto first = out.begin() + axis;
  const auto last = first + std::ssize(indices.extents);
  Indices at = chain(Indices(out.begin(), first), Indices{0}, Indices(last, out.end()));
  if (indices.constant() && indices.stored.size() == 1) {
    const int64_t index = checked(indices.stored.integers().front());
    at[axis] = index < 0 ? table[axis] + index : Index(index);
    site.source.assume(at[axis]);
    site.source.assume(table[axis] - 1 - at[axis]);
    return site.gives(graph.read(site.input(0), at));
  }
  return looked_up(site, axis, std::move(at), {first, last});
}

Values gather_elements(const OperatorSite& site) {
  const Extents table = site.extents_of(0);
  const int64_t axis = Site::axis(site.source.node.get<int64_t>("axis"), table.size());
  Site::require(site.extents_of(1) == site.source.extents &&
                site.source.shape.size() == table.size());
  Indices at = coordinates(site.source.extents);
  for (int64_t other = 0; other < std::ssize(table); ++other) {
    if (other != axis) site.source.assume(table[other] - site.source.extents[other]);
  }
  at[axis] = 0;
  return looked_up(site, axis, std::move(at), coordinates(site.source.extents));
}

Values trilu(const OperatorSite& site) {
  const Indices at = coordinates(site.source.extents);
  const Indices given = site.source.sizes("", 1);
  Site::require(at.size() >= 2 && given.size() <= 1);
  const Index above = at.back() - at.end()[-2] - (given.empty() ? 0 : given.front());
  return site.gives(
      choose(Mask().require(site.source.node.get<int64_t>("upper", 1) != 0 ? above : -above),
             site.element(0), number(0)));
}

/// The IR's lowering, which is for float32, moves other elements just as well.
Values moved(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  Site source = site.source;
  source.any_type = true;
  const Tensor program =
      std::ranges::find(onnx_io::layout_lowerings(), node.op_type, &onnx_io::Lowering::op_type)
          ->lower(source);
  Site::require(program->extents == source.extents);
  ProgramLowering lower(site.graph, [&](const Input& variable) {
    return site.input(std::ranges::find(node.inputs, variable.name) - node.inputs.begin());
  });
  return site.gives(site.graph.read(lower(program), coordinates(source.extents)));
}

}  // namespace

std::span<const NativeOperator> indexing_operators() {
  static constexpr auto kTable = std::to_array<NativeOperator>({
      {"Concat", moved, 0, true},
      {"Expand", moved, 0, true},
      {"Flatten", moved, 0, true},
      {"Gather", gather, 0, true},
      {"GatherElements", gather_elements, 0},
      {"Pad", pad},
      {"Reshape", moved, 0, true},
      {"Slice", moved, 0, true},
      {"Split", split, 0, true},
      {"Squeeze", moved, 0, true},
      {"Tile", moved, 0, true},
      {"Transpose", moved, 0, true},
      {"Trilu", trilu, 0},
      {"Unsqueeze", moved, 0, true},
  });
  return kTable;
}

}  // namespace tensormend::native
