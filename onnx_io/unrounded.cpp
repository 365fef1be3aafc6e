#include "onnx_io/unrounded.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/builder.h"
#include "onnx_io/import.h"
#include "onnx_io/quantization.h"

namespace tensormend::onnx_io {
namespace {

/// The first with quantization.
constexpr int64_t kFirstOpsetToUnround = 10;
constexpr int64_t kFirstOpsetWithRound = 11;

bool is_among(const Node& node, std::initializer_list<std::string_view> op_types) {
  return !node.opaque && std::ranges::contains(op_types, node.op_type);
}

std::string plain_type(const Node& qlinear) {
  return qlinear.op_type.substr(std::string_view("QLinear").size());
}

/// Gives values of narrow types a *twin* in float32, which later nodes then read.
class Twins {
 public:
  explicit Twins(Model& model) : model_(model), builder_(model.opset(), names_in(model.graph)) {}

  /// Returns how many nodes are gone.
  int widen(bool keeps_casts) && {
    const size_t count = std::erase_if(model_.graph.nodes,
                                       [&](const Node& node) { return widens(node, keeps_casts); });
    for (ValueInfo& output : model_.graph.outputs) {
      if (keeps_casts || !twins_.contains(output.name)) continue;
      const std::string name = output.name + "/unrounded";
      builder_.publish(twins_.at(output.name), name);
      output = {name, {ElementType::Float}};
    }
    return finish(count);
  }

  int unquantize(bool keeps_rounding) && {
    keeps_rounding_ = keeps_rounding;
    return finish(std::erase_if(model_.graph.nodes, std::bind_front(&Twins::unquantizes, this)));
  }

 private:
  int finish(size_t count) {
    std::move(builder_).add_to(model_);
    sort_nodes(model_.graph);
    return static_cast<int>(count);
  }

  Value apply(std::string_view op_type, const std::vector<Value>& inputs,
              std::vector<Attribute> attributes = {}) {
    return builder_.node(op_type, inputs, {}, std::move(attributes));
  }
  Value cast(const Value& x, ElementType type) {
    return apply("Cast", {x}, {{"to", int64_t{std::to_underlying(type)}}});
  }
  Value twin(const std::string& name) {
    return twins_.contains(name) ? twins_.at(name) : cast({name}, ElementType::Float);
  }
  Value number(float value) { return builder_.constant(Array::of({}, {value})); }
  bool has_half(const std::string& name) { return is_half(types_[name].element); }

  bool widens(const Node& node, bool keeps_casts) {
    const auto any_half = [&](const auto& names) {
      return std::ranges::any_of(names, std::bind_front(&Twins::has_half, this));
    };
    if (node.is("Cast") && has_half(node.outputs[0])) {
      if (!keeps_casts) twins_[node.outputs[0]] = twin(node.inputs[0]);
      return false;
    }
    // These have the type of their result elsewhere than in an operand.
    if (!is_pure(node) || !any_half(node.inputs) || node.op_type.contains("uantize") ||
        is_among(node, {"BitCast", "CastLike", "EyeLike", "QLinearMatMul"}))
      return false;
    Node wide = node;
    for (std::string& name : wide.inputs) {
      if (has_half(name)) name = twin(name).name;
    }
    for (std::string& name : wide.outputs) {
      if (!has_half(name)) continue;
      const Value result =
          twins_[name] = {unused_name(taken_, fmt::format("wide/{}", taken_.size()))};
      builder_.publish(cast(result, types_[name].element), name);
      name = result.name;
    }
    builder_.add(std::move(wide));
    return true;
  }

  [[nodiscard]] std::optional<Shape> constant_shape(const std::string& name) const {
    const auto found = import_.constants.find(name);
    return found == import_.constants.end() ? std::nullopt
                                            : std::optional(found->second.array.shape);
  }
  /// The axes of its data after the one along which a quantizer's parameters go. Empty for blocks,
  /// and if that is unknown.
  std::optional<size_t> inner_axes(const Node& node) {
    if (types_[node.inputs[1]].shape().transform([](const Shape& s) { return element_count(s); }) ==
        1)
      return 0;
    const auto axis = node.get<int64_t>("axis", 1);
    const auto& dimensions = types_[node.inputs[0]].dimensions;
    if (node.get<int64_t>("block_size") != 0 || (axis >= 0 && !dimensions)) return std::nullopt;
    return (axis >= 0 && dimensions ? std::ssize(*dimensions) : 0) - 1 - axis;
  }

  /// Input `i`, with that many axes after its own.
  Value parameter(const Node& node, size_t i, size_t inner) {
    if (inner == 0) return twin(node.inputs.at(i));
    const Shape column = chain(Shape{-1}, Shape(inner, 1));
    return apply("Reshape", {twin(node.inputs.at(i)), builder_.constant(Array::list(column))});
  }

  /// Input `data` less input `zero`, times input `scale` if there is one.
  Value real(const Node& node, size_t data, std::optional<size_t> scale, size_t zero,
             size_t inner = 0) {
    Value x = twin(node.inputs.at(data));
    if (node.has_input(zero)) x = apply("Sub", {x, parameter(node, zero, inner)});
    return scale ? apply("Mul", {x, parameter(node, *scale, inner)}) : x;
  }

  Value count_steps(const Value& x, const Value& scale) {
    const Value steps = apply("Div", {x, scale});
    return keeps_rounding_ ? apply("Round", {steps}) : steps;
  }

  /// Of a node whose zero point follows its scale.
  Value quantized(const Value& x, const Node& node, size_t scale, size_t inner = 0) {
    Value y = count_steps(x, parameter(node, scale, inner));
    if (node.has_input(scale + 1)) y = apply("Add", {y, parameter(node, scale + 1, inner)});
    const bool is_signed = type_of_bytes(node, scale + 1) == ElementType::Int8;
    return apply("Min",
                 {apply("Max", {y, number(is_signed ? -128 : 0)}), number(is_signed ? 127 : 255)});
  }
  ElementType type_of_bytes(const Node& node, size_t zero) {
    return types_[node.has_input(zero) ? node.inputs[zero] : node.outputs[0]].element;
  }

  std::optional<Value> twin_of_product(const Node& node) {
    const bool linear = node.op_type.starts_with("QLinear");
    const bool convolves = node.op_type.contains("Conv");
    const std::optional<Shape> kernel = constant_shape(node.inputs.at(linear ? 3 : 1));
    if (convolves && !kernel) return std::nullopt;
    const size_t inner = convolves ? kernel.value_or(Shape()).size() - 1 : 0;
    const std::vector operands =
        linear ? std::vector{real(node, 0, 1, 2), real(node, 3, 4, 5, inner)}
               : std::vector{real(node, 0, {}, 2), real(node, 1, {}, 3, inner)};
    const std::string op_type = linear ? plain_type(node) : convolves ? "Conv" : "MatMul";
    std::vector inputs = operands;
    if (convolves && node.has_input(8))
      inputs.push_back(
          apply("Mul", {twin(node.inputs[8]), apply("Mul", {{node.inputs[1]}, {node.inputs[4]}})}));
    const Value result = apply(op_type, inputs, node.attributes);
    return linear ? quantized(result, node, 6) : result;
  }

  std::optional<Value> twin_of(const Node& node) {
    if (node.is("DynamicQuantizeLinear"))
      return apply("Add",
                   {count_steps({node.inputs[0]}, {node.outputs[1]}), twin(node.outputs[2])});
    if (node.is("QuantizeLinear")) {
      const std::optional<size_t> inner = inner_axes(node);
      if (!inner || !is_byte(type_of_bytes(node, 2))) return std::nullopt;
      return quantized(twin(node.inputs[0]), node, 1, *inner);
    }
    if (is_among(node, {"QLinearLeakyRelu", "QLinearSigmoid"}))
      return quantized(apply(plain_type(node), {real(node, 0, 1, 2)}, node.attributes), node, 3);
    if (is_among(node, {"ConvInteger", "MatMulInteger", "QLinearAdd", "QLinearConv",
                        "QLinearMatMul", "QLinearMul"}))
      return twin_of_product(node);
    const bool takes_several = is_among(node, {"Add", "Concat"});
    const auto has_twin = [&](const std::string& name) { return twins_.contains(name); };
    if (!(takes_several ||
          is_among(node, {"Expand", "Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Slice",
                          "Squeeze", "Tile", "Transpose", "Unsqueeze"})) ||
        std::ranges::none_of(node.inputs | std::views::take(takes_several ? node.inputs.size() : 1),
                             has_twin))
      return std::nullopt;
    std::vector<Value> inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(takes_several || inputs.empty() ? twin(name) : Value{name});
    return apply(node.op_type, inputs, node.attributes);
  }

  bool unquantizes(const Node& node) {
    if (const std::optional<Value> found = twin_of(node)) twins_[node.outputs[0]] = *found;
    if (!node.has_input(0) || !twins_.contains(node.inputs[0])) return false;
    if (const auto inner = node.is("DequantizeLinear") ? inner_axes(node) : std::nullopt) {
      builder_.publish(cast(real(node, 0, 1, 2, *inner), types_[node.inputs[1]].element),
                       node.outputs[0]);
    } else if (node.is("Cast") &&
               node.get<int64_t>("to") == std::to_underlying(ElementType::Float)) {
      builder_.publish(twins_.at(node.inputs[0]), node.outputs[0]);
    } else {
      return false;
    }
    return true;
  }

  Model& model_;
  Builder builder_;
  Import import_ = with_constants(model_);
  Types types_ = infer_types(model_);
  NameSet taken_ = names_in(model_.graph);
  std::unordered_map<std::string, Value> twins_;
  bool keeps_rounding_ = false;
};

}  // namespace

int widen_arithmetic(Model& model) {
  return model.opset() < kFirstOpsetToUnround ? 0 : Twins(model).widen(true);
}

std::optional<Model> without_rounding(Model model) {
  if (model.opset() < kFirstOpsetToUnround || !rounds_in_steps(model)) return std::nullopt;
  Twins(model).widen(false);
  Twins(model).unquantize(false);
  return model;
}

std::optional<Model> with_float_products(Model model) {
  if (model.opset() < kFirstOpsetWithRound || !has_quantizers(model.graph)) return std::nullopt;
  Twins(model).widen(false);
  Twins(model).unquantize(true);
  return model;
}

}  // namespace tensormend::onnx_io
