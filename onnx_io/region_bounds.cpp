#include "onnx_io/region_bounds.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "onnx_io/filter_statistics.h"

namespace tensormend::onnx_io {
namespace {

using GetBound = std::function<double(const std::string&)>;

/// A standardized element is at most the square root of the element count, which is under 2^32.
constexpr double kMaxStandardized = 0x1p16;

/// Evaluates the formulas of `program` on the bounds of its variables.
double bound_program(const Tensor& program, const GetBound& get_bound) {
  if (const Input* variable = program->variable()) return get_bound(variable->name);
  double bound = 0;
  if (const auto* literal = program->as<Literal>()) {
    for (const Rational& value : literal->values)
      bound = std::max(bound, std::abs(value.to_double()));
    return bound;
  }
  std::vector<double> operands;
  for (const Tensor& operand : program->operands)
    operands.push_back(bound_program(operand, get_bound));
  for (const Term& term : program->formula) {
    double product = size_of(term.summed.typical());
    for (const Read& factor : term.factors) product *= operands[factor.operand];
    bound = program->as<Concat>() != nullptr ? std::max(bound, product) : bound + product;
  }
  return bound;
}

}  // namespace

double find_max_magnitude(const Array& array) {
  double magnitude = 0;
  for (int64_t i = 0, size = array.size(); i < size; ++i)
    magnitude = std::max(magnitude, std::abs(array.at(i)));
  return magnitude;
}

double bound_output_magnitude(const Import& import, size_t node_index, const GetBound& get_bound) {
  const Node& node = import.model.graph.nodes[node_index];
  const auto find_constant = [&](const std::string& name) {
    const auto found =
        import.constants.find(import.widened.contains(name) ? import.widened.at(name) : name);
    return found == import.constants.end() ? nullptr : &found->second.array;
  };
  const GetBound bound_value = [&](const std::string& name) {
    const Array* constant = find_constant(name);
    return constant != nullptr ? find_max_magnitude(*constant) : get_bound(name);
  };
  const auto bound_input = [&](size_t index) {
    return node.has_input(index) ? bound_value(node.inputs[index]) : 0;
  };
  if (const Array* weights =
          multiplies(node) && node.has_input(1) ? find_constant(node.inputs[1]) : nullptr) {
    const auto [norm, is_new] = import.filter_norms->try_emplace(node.outputs.front());
    if (is_new) norm->second = analyze_filters(node, 1, *weights).max_l1_norm;
    const double gain = norm->second * std::max(std::abs(node.get("alpha", 1.0F)), 1.0F);
    return bound_input(0) * std::max(gain, 1.0) + bound_input(2);
  }
  if (is_one_of(node, "Erf HardSigmoid Sigmoid Softmax Tanh")) return 1;
  if (is_one_of(node, "GroupNormalization InstanceNormalization LayerNormalization"))
    return kMaxStandardized * bound_input(1) + bound_input(2);
  if (node.is("Clip") && node.has_input(1) && node.has_input(2))
    return std::max(bound_input(1), bound_input(2));
  if (node.is("PRelu")) return bound_input(0) * std::max(bound_input(1), 1.0);
  if (const Tensor& lowering = import.lowerings[node_index])
    return bound_program(lowering, bound_value);
  if (node.is("Div")) {
    const Array& divisor = import.constants.at(node.inputs[1]).array;
    return bound_input(0) *
           find_max_magnitude(Array::generate(ElementType::Double, divisor.shape,
                                              [&](int64_t i) { return 1 / divisor.at(i); }));
  }
  // The other operators select or interpolate among their floating-point inputs.
  double bound = 0;
  for (const auto& [index, name] : std::views::enumerate(node.inputs)) {
    if (index == 0 || is_floating(import.type_of(name))) bound += bound_input(index);
  }
  return bound;
}

}  // namespace tensormend::onnx_io
