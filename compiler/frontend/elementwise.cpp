// Operators whose elements each come from those at the same position.

#include <array>
#include <limits>
#include <numbers>

#include "compiler/frontend/operator_site.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;
using Values = std::vector<size_t>;

Expr clamped(const Expr& x, const Expr& low, const Expr& high) {
  return call("Min", {call("Max", {x, low}), high});
}

/// An operator that is the intrinsic of its name.
Values intrinsic(const OperatorSite& site) {
  std::vector<Expr> arguments;
  for (size_t i = 0; i < site.inputs.size(); ++i) arguments.push_back(site.element(i));
  return site.gives(call(site.source.node.op_type, arguments));
}

Values variadic(const OperatorSite& site) {
  constexpr size_t kMaxOperands = 32;
  Site::require(site.inputs.size() <= kMaxOperands);
  const std::string& type = site.source.node.op_type;
  Expr result = site.element(0);
  for (size_t i = 1; i < site.inputs.size(); ++i) {
    result = call(type == "Sum" ? "Add" : type, {result, site.element(i)});
  }
  return site.gives(result);
}

Values clip(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const auto bound = [&](size_t i, std::string_view attribute, float none) {
    return node.has_input(i) ? site.element(i) : number(node.get(attribute, none));
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  return site.gives(
      clamped(site.element(0), bound(1, "min", -kLargest), bound(2, "max", kLargest)));
}

Values hard_sigmoid(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const Expr line =
      site.element(0) * number(node.get("alpha", 0.2F)) + number(node.get("beta", 0.5F));
  return site.gives(clamped(line, number(0), number(1)));
}

Values gelu(const OperatorSite& site) {
  using namespace std::numbers;
  const Expr x = site.element(0);
  const Expr gate = site.source.node.get<std::string>("approximate") == "tanh"
                        ? call("Tanh", {(x + x * x * x * number(0.044715F)) *
                                        number(sqrt2_v<float> * inv_sqrtpi_v<float>)})
                        : call("Erf", {x * number(sqrt2_v<float> / 2)});
  return site.gives(x * number(0.5F) * (gate + number(1)));
}

Values power(const OperatorSite& site) {
  const onnx_io::Import& import = site.source.import;
  Site::require(import.type_of(site.source.node.inputs[0]) == ElementType::Float);
  const Expr x = site.element(0);
  if (import.constants.contains(site.source.node.inputs[1]) &&
      site.source.constant(1).size() == 1) {
    const double exponent = site.source.constant(1).at(0);
    if (exponent == 2 || exponent == 3) return site.gives(exponent == 2 ? x * x : x * x * x);
  }
  return site.gives(call("Pow", {x, site.element(1)}));
}

Expr negated(const Expr& truth) { return number(1) - truth; }
Expr equal(const OperatorSite& site) { return call("Equal", {site.element(0), site.element(1)}); }
Values mirrored(const OperatorSite& site, std::string_view comparison) {
  return site.gives(call(comparison, {site.element(1), site.element(0)}));
}

/// Loads and stores convert, as C does.
Values cast(const OperatorSite& site) {
  Expr x = site.element(0);
  const ElementType from = site.graph.values[site.inputs[0]].type;
  const ElementType to = site.source.import.type_of(site.source.node.outputs[0]);
  Site::require(!is_byte(to));
  if (to == ElementType::Bool) x = negated(call("Equal", {x, number(0)}));
  if (is_half(to)) x = call(to == ElementType::Float16 ? "RoundToFloat16" : "RoundToBFloat16", {x});
  // As a mere view it would be converted anew for each term of a product.
  const Values result = site.gives(is_narrow(from) ? x * number(1) : x);
  site.graph.values[result.front()].pinned |= from != ElementType::Float && !is_narrow(from);
  return result;
}

Values range(const OperatorSite& site) {
  Site::require(site.source.shape.size() == 1);
  return site.gives(site.element(0) +
                    count_of(coordinates(site.source.extents)[0]) * site.element(2));
}

Values constant_of_shape(const OperatorSite& site) {
  const auto* given = site.source.node.find<onnx_io::StoredTensor>("value");
  if (given == nullptr) return site.gives(number(0));
  Site::require(given->array.numeric() && given->array.size() == 1);
  return site.gives(is_floating(given->array.type) ? number(static_cast<float>(given->array.at(0)))
                                                   : count_of(given->array.integers().front()));
}

}  // namespace

std::span<const NativeOperator> elementwise_operators() {
  using S = const OperatorSite&;
  static constexpr auto kTable = std::to_array<NativeOperator>({
      {"Abs", [](S s) { return s.gives(call("Max", {s.element(0), number(0) - s.element(0)})); },
       0},
      {"Add", intrinsic, 0},
      {"And", [](S s) { return s.gives(s.element(0) * s.element(1)); }, 0},
      {"Cast", cast, 0, true},
      {"Clip", clip},
      {"ConstantOfShape", constant_of_shape, NativeOperator::kOutput},
      {"Cos", intrinsic},
      {"Div", intrinsic},
      {"Equal", intrinsic, 0},
      {"Exp", intrinsic},
      {"Gelu", gelu},
      {"Greater", [](S s) { return mirrored(s, "Less"); }, 0},
      {"GreaterOrEqual", [](S s) { return mirrored(s, "LessOrEqual"); }, 0},
      {"HardSigmoid", hard_sigmoid},
      {"IsNaN", [](S s) { return s.gives(negated(call("Equal", {s.element(0), s.element(0)}))); },
       0},
      {"Less", intrinsic, 0},
      {"LessOrEqual", intrinsic, 0},
      {"Log", intrinsic},
      {"Max", variadic, 0},
      {"Min", variadic, 0},
      {"Mul", intrinsic, 0},
      {"Neg", [](S s) { return s.gives(s.element(0) * number(-1)); }, 0},
      {"Not", [](S s) { return s.gives(negated(s.element(0))); }, 0},
      {"Or", [](S s) { return s.gives(call("Max", {s.element(0), s.element(1)})); }, 0},
      {"Pow", power, 0},
      {"PRelu", [](S s) { return s.gives(call("LeakyRelu", {s.element(0), s.element(1)})); }},
      {"Range", range, NativeOperator::kOutput},
      {"Reciprocal", [](S s) { return s.gives(number(1) / s.element(0)); }},
      {"Sin", intrinsic},
      {"Softplus", intrinsic},
      {"Sqrt", intrinsic},
      {"Sub", intrinsic, 0},
      {"Sum", variadic},
      {"Where", intrinsic, 1},
      {"Xor", [](S s) { return s.gives(negated(equal(s))); }, 0},
  });
  return kTable;
}

}  // namespace tensormend::native
