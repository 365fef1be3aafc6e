#include "onnx_io/outlier_tests.h"

#include <algorithm>
#include <bitset>
#include <ranges>

#include "onnx_io/dataflow.h"

namespace tensormend::onnx_io {
namespace {

using AxisSet = std::bitset<64>;
/// By value name, the axes that enumerate positions.
using PositionAxes = std::map<std::string, AxisSet>;

constexpr int64_t kMinWindowElements = 16;
constexpr int64_t kMinReferencePositions = 8;

/// Adds the position axes of the inputs of `program` to `result`, given its own `axes`. An
/// operand's axis is one if its index depends on one. A product sums over the channels of its data.
void trace_position_axes(const Tensor& program, AxisSet axes, PositionAxes& result) {
  if (program->constant) return;
  if (const Input* variable = program->variable()) {
    result[variable->name] |= axes;
    return;
  }
  if (is_product(*program)) axes.set().reset(program->as<MatMul>() != nullptr ? 63 : 1);
  for (const Term& term : program->formula) {
    for (const auto& [operand, position] : term.factors) {
      AxisSet operand_axes;
      for (const auto& [axis, index] : std::views::enumerate(position)) {
        operand_axes[axis] =
            std::ranges::any_of(std::views::iota(0UZ, program->shape.size()),
                                [&](size_t own) { return axes[own] && index.mentions(own); });
      }
      trace_position_axes(program->operands[operand], operand_axes, result);
    }
  }
}

OutlierTest make_outlier_test(const Shape& shape, const AxisSet& position_axes) {
  OutlierTest test;
  int64_t channel_count = 1;
  for (const auto& [axis, extent] : std::views::enumerate(shape)) {
    if (position_axes[axis]) continue;
    test.channel_axes.push_back(axis);
    channel_count *= extent;
  }
  test.window_stride = kMinWindowElements / channel_count + 1;
  const auto is_long = [&](size_t axis) { return position_axes[axis] && shape[axis] > 1; };
  const bool is_signal =
      !shape.empty() && is_long(shape.size() - 1) &&
      (shape.size() <= 3 || std::ranges::none_of(std::views::iota(1UZ, shape.size() - 1), is_long));
  if (is_signal) test.reference_radius = kMinReferencePositions / test.window_stride + 1;
  return test;
}

}  // namespace

OutlierTests find_outlier_tests(const Import& import, std::span<const std::string> mixed_values,
                                const std::vector<bool>& is_transparent) {
  PositionAxes pending;
  for (const std::string& name : mixed_values) pending[name].set();
  for (size_t index = is_transparent.size(); index-- > 0 && !pending.empty();) {
    const Node& node = import.model.graph.nodes[index];
    const auto is_mixed = [&](const std::string& name) {
      return std::ranges::contains(mixed_values, name);
    };
    if (!is_transparent[index] && std::ranges::none_of(node.outputs, is_mixed)) continue;
    for (const std::string& output : node.outputs) {
      const auto entry = pending.extract(output);
      if (!entry) continue;
      const AxisSet axes = entry.mapped();
      const size_t rank = import.ir_shape(output).size();
      if (node.is("LayerNormalization") && node.get<int64_t>("axis", -1) == -1 && !axes[rank - 1])
        continue;
      if (import.lowerings[index]) {
        trace_position_axes(import.lowerings[index], axes, pending);
        continue;
      }
      for (const std::string& input : node.inputs) {
        const size_t input_rank = import.ir_shape(input).size();
        pending[input] |= input_rank <= rank ? axes >> (rank - input_rank) : AxisSet().set();
      }
    }
  }
  OutlierTests tests;
  for (const auto& [name, axes] : pending) {
    const Tensor leaf = import.leaf(name);
    if (leaf && !leaf->constant && (leaf->dynamic || element_count(leaf->shape) > 1))
      tests[name] = make_outlier_test(leaf->shape, axes);
  }
  return tests;
}

}  // namespace tensormend::onnx_io
