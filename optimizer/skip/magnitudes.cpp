#include "optimizer/skip/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "optimizer/skip/reach.h"

namespace tensormend {
namespace {

/// The rest of float32's range is left for rounding.
constexpr double kLargest = 1e36;
constexpr double kLargestInteger = 0x1p64;

double capped(double bound) { return bound < kLargest ? bound : HUGE_VAL; }

/// `bound`, if an operand has any.
double once_bounded(double operand, double bound) {
  return std::isfinite(operand) ? bound : HUGE_VAL;
}

}  // namespace

Magnitudes::Magnitudes(const onnx_io::Import& import, const Wiring& wiring,
                       std::span<const MaskedSoftmax> softmaxes)
    : import_(import), wiring_(wiring) {
  for (const onnx_io::ValueInfo& input : import.model.required_inputs()) {
    if (input.type.element == ElementType::Float) bounds_[input.name] = kLargestInput;
  }
  for (const MaskedSoftmax& one : softmaxes) mixers_.insert_range(one.mixers);
  for (const onnx_io::Node& node : import.model.graph.nodes) {
    const auto masked = std::ranges::find(softmaxes, &node, &MaskedSoftmax::softmax);
    const double bound = masked == softmaxes.end()
                             ? bound_for(node)
                             : once_bounded(of(masked->masking->inputs[masked->scores]), 1);
    for (const std::string& name :
         node.outputs | std::views::take(node.is("Split") ? node.outputs.size() : 1)) {
      if (import.type_of(name) == ElementType::Float && !import.constants.contains(name))
        bounds_[name] = capped(bound);
    }
  }
}

double Magnitudes::of(const std::string& value) const {
  if (const auto known = bounds_.find(value); known != bounds_.end()) return known->second;
  const auto constant = import_.constants.find(value);
  if (constant == import_.constants.end() || !constant->second.array.numeric()) {
    const ElementType type = import_.type_of(value);
    if (type == ElementType::Bool) return 1;
    return type == ElementType::Int64 || type == ElementType::Int32 ? kLargestInteger : HUGE_VAL;
  }
  const Array& array = constant->second.array;
  double largest = array.has_non_finite() ? HUGE_VAL : 0;
  for (int64_t i = 0, size = array.size(); i < size; ++i)
    largest = std::max(largest, std::abs(array.at(i)));
  return bounds_[value] = largest;
}

double Magnitudes::least_of(const std::string& constant) const {
  if (!import_.constants.contains(constant) || std::isinf(of(constant))) return -HUGE_VAL;
  const Array& array = import_.constants.at(constant).array;
  double least = HUGE_VAL;
  for (int64_t i = 0; i < array.size(); ++i) least = std::min(least, array.at(i));
  return least;
}

double Magnitudes::row_length(const std::string& value) const {
  const Extents extents = import_.extents_of(value).value_or(Extents());
  return extents.empty() ? HUGE_VAL : static_cast<double>(extents.back().range().max);
}

double Magnitudes::bound_for(const onnx_io::Node& node) const {
  if (node.inputs.empty()) return HUGE_VAL;
  const auto operand = [&](size_t i) { return node.has_input(i) ? of(node.inputs[i]) : 0; };
  const auto largest = [&](size_t first) {
    return std::ranges::max(each(node.inputs | std::views::drop(first),
                                 [&](const std::string& name) { return std::optional(of(name)); }))
        .value_or(HUGE_VAL);
  };
  if (is_one_of(node, kReshapes) ||
      is_one_of(node, "Abs Cast Expand Gather Gelu Identity Neg Relu Slice Split Tile Transpose"))
    return operand(0);
  if (node.is("ReduceMean")) {
    const auto size = [&](const std::string& name) {
      return import_.extents_of(name).value_or(Extents()).product();
    };
    const Index all = size(node.inputs[0]);
    const auto terms = all == 1 ? kMaxElements : (all / size(node.outputs[0])).range().max;
    return once_bounded(capped(operand(0) * static_cast<double>(terms)), operand(0));
  }
  if (is_one_of(node, "Cos Erf Sigmoid Sin Softmax Tanh")) return once_bounded(operand(0), 1);
  if (is_one_of(node, "Concat Max Min")) return largest(0);
  if (node.is("Where")) return largest(1);
  if (is_one_of(node, "Add Sub")) return operand(0) + operand(1);
  if (node.is("Div")) return of_quotient(node);
  if (is_one_of(node, "Gemm MatMul Mul")) return of_product(node);
  if (node.is("Pow") && operand(1) == least_of(node.inputs[1]) &&
      (operand(1) == 2 || operand(1) == 3))
    return std::pow(operand(0), operand(1));
  if (is_one_of(node, "LayerNormalization RMSNormalization") && node.get("epsilon", 1e-5F) > 0) {
    const size_t rank = import_.extents_of(node.inputs[0]).value_or(Extents()).size();
    const auto axis = node.get<int64_t>("axis", -1);
    const double length =
        axis == -1 || std::cmp_equal(axis + 1, rank) ? row_length(node.inputs[0]) : HUGE_VAL;
    return once_bounded(capped(4 * operand(0) * operand(0) * length),
                        std::sqrt(length) * operand(1) + operand(2));
  }
  return HUGE_VAL;
}

double Magnitudes::of_product(const onnx_io::Node& node) const {
  const std::string& first = node.inputs[0];
  const double plain = of(first) * of(node.inputs[1]);
  if (node.is("Gemm")) {
    return node.get<int64_t>("transA") != 0
               ? HUGE_VAL
               : std::abs(node.get("alpha", 1.0F)) * plain * row_length(first) +
                     (node.has_input(2) ? std::abs(node.get("beta", 1.0F)) * of(node.inputs[2])
                                        : 0);
  }
  // A softmax's weights add up to 1, and the rest is for rounding.
  if (node.is("MatMul")) return plain * (mixers_.contains(&node) ? 2 : row_length(first));
  for (const size_t i : {0, 1}) {
    const onnx_io::Node& factor = wiring_.producer(node.inputs[i]);
    if (factor.is("Reciprocal")) return of_standardized(node.inputs[1 - i], factor.inputs[0]);
    if (factor.is("Div") && std::isinf(plain))
      return of(factor.inputs[0]) * of_standardized(node.inputs[1 - i], factor.inputs[1]);
  }
  return plain;
}

double Magnitudes::of_quotient(const onnx_io::Node& node) const {
  const double least = least_of(node.inputs[1]);
  return least > 0 ? of(node.inputs[0]) / least : of_standardized(node.inputs[0], node.inputs[1]);
}

double Magnitudes::of_standardized(const std::string& x, const std::string& root) const {
  const onnx_io::Node& square_root = wiring_.producer(root);
  if (!square_root.is("Sqrt")) return HUGE_VAL;
  const onnx_io::Node& sum = wiring_.producer(square_root.inputs[0]);
  if (!sum.is("Add") || least_of(sum.inputs[1]) <= 0 || std::isinf(of(sum.outputs[0])))
    return HUGE_VAL;
  const onnx_io::Node& mean = wiring_.producer(sum.inputs[0]);
  if (!mean.is("ReduceMean")) return HUGE_VAL;
  const onnx_io::Node& square = wiring_.producer(mean.inputs[0]);
  const bool squares =
      (square.is("Mul") && square.inputs[1] == x) ||
      (square.is("Pow") && of(square.inputs[1]) == 2 && least_of(square.inputs[1]) == 2);
  Extents row = import_.extents_of(x).value_or(Extents());
  if (!squares || square.inputs[0] != x || row.empty()) return HUGE_VAL;
  row.back() = 1;
  return import_.extents_of(mean.outputs[0]) == row ? std::sqrt(row_length(x)) : HUGE_VAL;
}

}  // namespace tensormend
