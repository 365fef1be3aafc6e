#include "onnx_io/import.h"

#include <algorithm>

#include "mltp/build.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/lower.h"
#include "onnx_io/sensitivity.h"

namespace tensormend::onnx_io {
namespace {

void collect_constants(Import& import) {
  const Graph& graph = import.model.graph;
  for (const StoredTensor& tensor : graph.initializers) {
    if (tensor.array.numeric()) import.constants[tensor.name] = {tensor.array, tensor.name};
  }
  if (!import.model.lists_initializers()) {
    for (const ValueInfo& input : graph.inputs) import.constants.erase(input.name);
  }
  for (const Node& node : graph.nodes) {
    if (node.outputs.size() != 1) continue;
    if (node.is("Identity") && node.has_input(0) && import.constants.contains(node.inputs[0])) {
      import.constants.emplace(node.outputs[0], import.constants.at(node.inputs[0]));
    }
    if (const auto array = value_of_constant(node)) {
      import.constants[node.outputs[0]] = {*array, node.outputs[0]};
    }
  }
  find_widened_weights(import);
}

}  // namespace

void find_widened_weights(Import& import) {
  for (const Node& node : import.model.graph.nodes) {
    if (!node.is("Cast") || node.get<int64_t>("to") != std::to_underlying(ElementType::Float))
      continue;
    const auto source = import.constants.find(node.inputs[0]);
    if (source != import.constants.end() && is_half(source->second.array.type))
      import.widened[node.outputs[0]] = source->second.origin;
  }
}

std::optional<Extents> Import::extents_of(const std::string& value) const {
  if (const auto found = extents.find(value); found != extents.end()) return found->second;
  return shape_of(value);
}

std::optional<Shape> Import::shape_of(const std::string& value) const {
  if (const auto found = constants.find(value); found != constants.end()) {
    return found->second.array.shape;
  }
  if (dynamic()) {
    const auto found = extents.find(value);
    return found == extents.end() ? std::nullopt : std::optional(found->second.typical());
  }
  const auto found = types.find(value);
  return found == types.end() ? std::nullopt : found->second.shape();
}

Shape Import::ir_shape(const std::string& value) const {
  const std::optional<Shape> shape = shape_of(value);
  return shape && is_allowed(*shape) ? *shape : Shape{};
}

ElementType Import::type_of(const std::string& value) const {
  if (const auto found = constants.find(value); found != constants.end()) {
    return found->second.array.type;
  }
  const auto found = types.find(value);
  return found == types.end() ? ElementType::Undefined : found->second.element;
}

Tensor Import::leaf(const std::string& value) const {
  const std::optional<Shape> shape = shape_of(value);
  if (!shape || !is_allowed(*shape) || type_of(value) != ElementType::Float) return nullptr;
  if (widened.contains(value)) return weight(widened.at(value), *shape);
  const auto constant = constants.find(value);
  if (constant == constants.end()) return input(value, extents_of(value).value_or(*shape));
  const auto& [array, origin] = constant->second;
  if (const auto exact = array.size() == 1 ? Rational::exactly(array.at(0)) : std::nullopt) {
    return make(Literal{.shape = *shape, .values = {*exact}});
  }
  return weight(origin, *shape);
}

std::optional<Array> value_of_constant(const Node& node) {
  if (!node.is("Constant")) return std::nullopt;
  if (const auto* tensor = node.find<StoredTensor>("value")) {
    return tensor->in_rest && !tensor->array.numeric() ? std::nullopt
                                                       : std::optional(tensor->array);
  }
  if (const auto* value = node.find<float>("value_float")) return Array::of({}, {*value});
  if (const auto* values = node.find<std::vector<float>>("value_floats")) {
    return Array::of({std::ssize(*values)}, *values);
  }
  if (const auto* value = node.find<int64_t>("value_int")) {
    return Array::adopt(ElementType::Int64, {}, Shape{*value});
  }
  if (const auto* values = node.find<Shape>("value_ints")) return Array::list(*values);
  return std::nullopt;
}

Import with_constants(Model model) {
  Import import{.model = std::move(model)};
  collect_constants(import);
  return import;
}

Import import_model(Model model, Rules rules, const Observed& observed) {
  Import import{.model = std::move(model)};
  mark_opaque_nodes(import.model);
  import.types = infer_types(import.model, rules, observed.types);
  for (const auto& [name, array] : observed.values) import.constants[name] = {array, name};
  collect_constants(import);
  import.exactness = analyze_sensitivity(import.model).exactness;
  for (const Node& node : import.model.graph.nodes) import.lowerings.push_back(lower(node, import));
  return import;
}

Program as_program(const Import& import) {
  std::unordered_map<std::string, Tensor> computed;
  const auto value = [&](const std::string& name) {
    if (const auto found = computed.find(name); found != computed.end()) return found->second;
    if (Tensor leaf = import.leaf(name)) return leaf;
    const Shape shape = import.ir_shape(name);
    return import.constants.contains(name) ? weight(name, shape) : input(name, shape);
  };
  Program program;
  const std::vector<Node>& nodes = import.model.graph.nodes;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    for (int64_t output = 0; output < std::ssize(nodes[i].outputs); ++output) {
      const std::string& name = nodes[i].outputs[output];
      if (name.empty() || import.constants.contains(name)) continue;
      Tensor tensor;
      if (import.lowerings[i]) {
        tensor = replace_variables(
            import.lowerings[i], [&](const Tensor& leaf) { return value(leaf->variable()->name); });
      } else {
        std::vector<Tensor> operands;
        for (const std::string& read : reads_of(nodes[i])) operands.push_back(value(read));
        tensor = make(Opaque{import.ir_shape(name), nodes[i].op_type, i, output}, operands);
      }
      program.values.push_back({name, computed[name] = tensor});
    }
  }
  for (const ValueInfo& output : import.model.graph.outputs) {
    program.outputs.push_back(value(output.name));
  }
  return program;
}

Model excerpt(const Import& import, std::span<const size_t> nodes) {
  Model model = blank_model(import.model.opset());
  NameSet defined;
  for (const size_t i : nodes) {
    const Node& node = model.graph.nodes.emplace_back(import.model.graph.nodes[i]);
    for (const std::string& name : reads_of(node)) {
      if (!defined.insert(name).second) continue;
      if (const auto constant = import.constants.find(name); constant != import.constants.end()) {
        model.add_initializer({.name = name, .array = constant->second.array});
      } else if (import.widened.contains(name)) {
        const Array& half = import.constants.at(import.widened.at(name)).array;
        model.add_initializer({.name = name, .array = half.as(ElementType::Float)});
      } else {
        model.graph.inputs.push_back({.name = name, .type = import.types.at(name)});
      }
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  const std::string& result = model.graph.nodes.back().outputs.front();
  model.graph.outputs.push_back({.name = result, .type = import.types.at(result)});
  return model;
}

}  // namespace tensormend::onnx_io
