#include "compiler/frontend/operators.h"

#include <ranges>

#include "mltp/build.h"

namespace tensormend::native {

using onnx_io::Site;

size_t OperatorSite::input(size_t i) const {
  Site::require(source.node.has_input(i));
  const Value& value = graph.values[inputs[i]];
  const bool is_float = value.type == ElementType::Float || (value.program && is_half(value.type));
  Site::require(
      (is_float || (any_type && has_kernels(value.type)) || (narrow && is_narrow(value.type))) &&
      is_allowed(value.shape()) && !value.sizes);
  return inputs[i];
}

Expr OperatorSite::element(size_t i) const {
  if (const auto& sizes = graph.values[inputs.at(i)].sizes;
      source.node.has_input(i) && sizes && sizes->size() == 1)
    return count_of(sizes->front());
  const Extents taken =
      source.broadcast(tensormend::input("", extents_of(i)), source.extents)->extents;
  if (Add::result_shape(std::vector{taken, source.extents}) != source.extents)
    throw IrError("cannot broadcast {} to {}", taken, source.extents);
  return graph.read(input(i), broadcast_position(coordinates(source.extents), taken));
}

std::span<const NativeOperator> native_operators() {
  static const std::vector<NativeOperator> kTable =
      chain(std::vector<NativeOperator>(), elementwise_operators(), indexing_operators(),
            quantized_operators(), reduction_operators(), window_operators());
  return kTable;
}

std::vector<size_t> lower_natively(const NativeOperator& entry, OperatorSite site) {
  Graph& graph = site.graph;
  const onnx_io::Node& node = site.source.node;
  const ElementType result = site.source.import.type_of(node.outputs.front());
  site.any_type = entry.typed_by.has_value();
  site.narrow = entry.narrow;
  Site::require((site.any_type ? has_kernels(result) : result == ElementType::Float) ||
                (site.narrow && is_narrow(result)));
  const int typed_by = entry.typed_by.value_or(NativeOperator::kOutput);
  const ElementType own = typed_by == NativeOperator::kOutput
                              ? result
                              : site.source.import.type_of(node.inputs.at(typed_by));
  const bool integer = is_integer(own) && !is_floating(result);

  const size_t first_value = graph.values.size();
  const size_t first_step = graph.steps.size();
  const std::vector<size_t> outputs = entry.lower(site);
  for (Step& step :
       graph.steps | std::views::reverse | std::views::take(graph.steps.size() - first_step)) {
    auto* stage = std::get_if<Stage>(&step);
    if (stage == nullptr || !integer) continue;
    stage->nest.integer = true;
    for (const Access& access : chain(stage->nest.loads(), std::vector{stage->nest.store})) {
      Value& value = graph.values[access.buffer];
      value.pinned = true;
      if (access.buffer >= first_value) value.type = ElementType::Int64;
    }
  }
  for (const size_t output : outputs) {
    Value& value = graph.values[output];
    if (entry.types_itself || value.constant()) continue;
    value.type = result;
    // A float becomes an integer as it is stored.
    value.pinned |= is_integer(result);
  }
  return outputs;
}

}  // namespace tensormend::native
