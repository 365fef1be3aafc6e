// Operators that quantize and dequantize, or compute on quantized numbers.

#include "compiler/frontend/quantized.h"

#include <algorithm>
#include <ranges>

#include "compiler/frontend/integer_products.h"
#include "mltp/build.h"
#include "onnx_io/dataflow.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;
using Values = std::vector<size_t>;

/// Where the element at `at` finds its parameter in a tensor of the shape `own`.
Indices place_of_parameter(const Quantized& tensor, const Extents& own, const Extents& extents,
                           Indices at) {
  if (own.product() == 1) return each(own, [](const Index&) { return Index(0); });
  const int64_t axis = Site::axis(tensor.axis, extents.size());
  if (tensor.block == 0) {
    Site::require(own == Extents{extents[axis]});
    return {at[axis]};
  }
  Site::require(tensor.block > 0 && tensor.block <= kMaxExtent);
  Extents blocks = extents;
  blocks[axis] = ceil_div(extents[axis], tensor.block);
  Site::require(own == blocks);
  at[axis] = at[axis] / tensor.block;
  return at;
}

Tensor weight_named(const onnx_io::Import& import, const std::string& name) {
  const auto& [array, origin] = import.constants.at(name);
  Site::require(is_allowed(array.shape));
  return weight(origin, array.shape);
}

Expr dequantized(const OperatorSite& site, const Quantized& tensor, const Expr& q) {
  const onnx_io::Import& import = site.source.import;
  Site::require(
      is_byte(import.type_of(tensor.name)) &&
      (tensor.zero.empty() || import.type_of(tensor.zero) == import.type_of(tensor.name)));
  const Extents& extents = site.source.extents;
  const Expr zero = tensor.parameter(site, tensor.zero, extents, coordinates(extents));
  const Expr scale = tensor.parameter(site, tensor.scale, extents, coordinates(extents));
  return (zero ? q - zero : q) * scale;
}

/// It is derived from the weights at load.
size_t dequantized_constant(const OperatorSite& site, const Quantized& tensor) {
  const onnx_io::Import& import = site.source.import;
  const Extents& extents = site.source.extents;
  const auto spread = [&](const std::string& name) {
    const Tensor given = weight_named(import, name);
    return view(given, extents,
                place_of_parameter(tensor, given->extents, extents, coordinates(extents)));
  };
  Tensor q = weight_named(import, tensor.name);
  if (!is_zero(import, tensor.zero))
    q = make(Add{}, {q, make(Mul{}, {spread(tensor.zero), scalar(-1)})});
  return site.graph.constant(make(Mul{}, {q, spread(tensor.scale)}));
}

Values dequantize(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const onnx_io::Import& import = site.source.import;
  const Quantized tensor = Quantized::at(node, 0);
  Site::require(import.type_of(tensor.scale) == ElementType::Float &&
                import.type_of(node.outputs[0]) == ElementType::Float);
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || import.constants.contains(name);
  };
  if (std::ranges::all_of(node.inputs, is_constant) &&
      site.graph.typed_weights.contains(tensor.name))
    return {dequantized_constant(site, tensor)};
  return site.gives(dequantized(site, tensor, site.element(0)));
}

/// Returns whether the value `name` is a product of dequantized data, possibly after a Relu. ONNX
/// Runtime fuses such a product with its quantizer, and multiplies by the reciprocal of the scale.
bool is_dequantized_product(const OperatorSite& site, const std::string& name) {
  const auto find_producer = [&](const std::string& value) {
    const auto found = site.producers.find(value);
    return found == site.producers.end() ? nullptr
                                         : &site.source.import.model.graph.nodes[found->second];
  };
  const onnx_io::Node* node = find_producer(name);
  if (node != nullptr && node->is("Relu")) node = find_producer(node->inputs[0]);
  const onnx_io::Node* data =
      node != nullptr && multiplies(*node) ? find_producer(node->inputs[0]) : nullptr;
  return data != nullptr && data->is("DequantizeLinear");
}

Values quantize(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const onnx_io::Import& import = site.source.import;
  const Quantized tensor = Quantized::at(node, 0);
  Site::require(import.type_of(tensor.name) == ElementType::Float &&
                node.get<int64_t>("precision") <= 1);
  const Extents& extents = site.source.extents;
  const Expr scale = tensor.parameter(site, tensor.scale, extents, coordinates(extents));
  const auto given = import.constants.find(tensor.scale);
  const bool inverts = is_dequantized_product(site, tensor.name) &&
                       given != import.constants.end() && given->second.array.size() == 1 &&
                       std::abs(given->second.array.at(0)) > 1e-30;
  const Expr x = site.element(0);
  return site.gives(tensor.rounded(site, inverts ? x * (number(1) / scale) : x / scale));
}

Values quantize_dynamically(const OperatorSite& site) {
  Graph& graph = site.graph;
  const Extents shape = site.extents_of(0);
  Site::require(!shape.empty());
  // The largest of each row, and of its negative. Threads can share that, and not the rest.
  const Extents rows = chain(Indices(shape.begin(), shape.end() - 1), Indices{2});
  Indices at = coordinates(rows);
  const Index side = std::exchange(at.back(), Index::variable(rows.size(), shape.back()));
  // `Larger` replaces a NaN by zero, so that it does not reach the scale of the other elements.
  const Expr extreme =
      call("Larger", {graph.read(site.input(0), at) * count_of(1 - 2 * side), number(0)});
  const size_t partial =
      graph.compute("range", rows, accumulated(), extreme, {shape.back()}, Reducer::Max);
  const Extents all(rows.begin(), rows.end() - 1);
  const auto end = [&](int64_t which) {
    Expr element = graph.read(partial, chain(coordinates(all), Indices{which}));
    if (all.empty()) return element;
    return graph.read(graph.compute("range", {}, accumulated(), element, all, Reducer::Max), {});
  };
  const Expr above = end(0);
  const Expr below = end(1);
  const Expr width = above + below;
  const size_t scale =
      graph.compute("scale", {}, call("Where", {width, width / number(255), number(1)}));
  const auto saturated = [](const Expr& x) {
    return call("Min", {call("Larger", {x, number(0)}), number(255)});
  };
  const size_t zero =
      graph.compute("zero point", {}, call("Round", {saturated(below / graph.read(scale, {}))}));
  const Values bytes = site.gives(
      saturated(call("Round", {site.element(0) / graph.read(scale, {})}) + graph.read(zero, {})));
  graph.values[bytes.front()].type = graph.values[zero].type = ElementType::Uint8;
  return {bytes.front(), scale, zero};
}

/// The scalar parameters of a QLinearAdd or QLinearMul operand, or of its result.
struct ScaleAndZero {
  ScaleAndZero(const OperatorSite& site, size_t first_input) {
    const Quantized tensor = Quantized::at(site.source.node, first_input);
    scale = tensor.parameter(site, tensor.scale, {}, {});
    zero = tensor.parameter(site, tensor.zero, {}, {});
    if (!zero) zero = number(0);
  }

  Expr scale;
  Expr zero;
};

/// Returns `whole` clamped to the range of the node's output type. A NaN becomes the minimum, as on
/// ONNX Runtime.
Expr saturate(const OperatorSite& site, const Expr& whole) {
  const ElementType type = site.source.import.type_of(site.source.node.outputs[0]);
  Site::require(is_byte(type));
  const float minimum = type == ElementType::Int8 ? -128 : 0;
  return call("Min", {call("Larger", {whole, number(minimum)}), number(minimum + 255)});
}

/// Returns whether `operand` is broadcast along the innermost axis of `result` that is longer
/// than 1.
bool is_inner_broadcast(const Extents& operand, const Extents& result) {
  for (size_t depth = 1; depth <= result.size(); ++depth) {
    if (result[result.size() - depth] != 1)
      return depth > operand.size() || operand[operand.size() - depth] == 1;
  }
  return false;
}

/// QLinearAdd and QLinearMul round after they add the zero point, and so decide ties otherwise than
/// QuantizeLinear. Both use the order of operations of ONNX Runtime's x86-64 kernels.
Values quantized_sum(const OperatorSite& site) {
  // ONNX Runtime adds the operand that is constant along its inner loop first.
  const bool swaps = is_inner_broadcast(site.extents_of(0), site.source.extents);
  const size_t outer = swaps ? 3 : 0;
  const size_t inner = swaps ? 0 : 3;
  const ScaleAndZero a(site, outer);
  const ScaleAndZero b(site, inner);
  const ScaleAndZero result(site, 5);
  const Expr ratio_a = a.scale / result.scale;
  const Expr ratio_b = b.scale / result.scale;
  const Expr offset = result.zero - call("MulAdd", {ratio_a, a.zero, ratio_b * b.zero});
  const Expr partial = call("MulAdd", {site.element(inner), ratio_b, offset});
  return site.gives(
      saturate(site, call("Round", {call("MulAdd", {site.element(outer), ratio_a, partial})})));
}

Values quantized_elementwise_product(const OperatorSite& site) {
  const ScaleAndZero a(site, 0);
  const ScaleAndZero b(site, 3);
  const ScaleAndZero result(site, 5);
  const Expr product = (site.element(0) - a.zero) * (site.element(3) - b.zero);
  return site.gives(
      saturate(site, call("Round", {product * (a.scale * b.scale / result.scale) + result.zero})));
}

/// QLinearLeakyRelu and QLinearSigmoid.
Values quantized_activation(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const Expr x = dequantized(site, Quantized::at(node, 0), site.element(0));
  const Expr y = node.op_type == "QLinearSigmoid"
                     ? call("Sigmoid", {x})
                     : call("LeakyRelu", {x, number(node.get("alpha", 0.01F))});
  const Quantized result = Quantized::at(node, 2);
  return site.gives(result.rounded(site, y / result.parameter(site, result.scale, {}, {})));
}

/// The i-th of the numbers of 4 bits that lie two in a byte, the low one first.
Expr nibble(const Expr& byte, const Index& i) {
  const Expr high = call("Round", {byte * number(1.0F / 16) - number(15.0F / 32)});
  return choose(Mask().require(i % 2 - 1), high, byte - high * number(16));
}

/// ONNX Runtime's product with weights of 4 or 8 bits, and a scale for each block of a column.
Values matmul_of_blocks(const OperatorSite& site) {
  const onnx_io::Node& node = site.source.node;
  const onnx_io::Import& import = site.source.import;
  const auto bits = node.get<int64_t>("bits", 4);
  const auto block = node.get<int64_t>("block_size");
  const Extents data = site.extents_of(0);
  // At higher levels ONNX Runtime rounds the data too.
  Site::require((bits == 4 || bits == 8) && block >= 16 && block <= kMaxExtent && !data.empty() &&
                data.back() % block == 0 && data.back() == node.get<int64_t>("K") &&
                node.get<int64_t>("accuracy_level") <= 1 && !node.has_input(4) &&
                import.type_of(node.inputs[0]) == ElementType::Float);
  const int64_t columns = site.source.extents.back().fixed();
  const int64_t blocks = data.back().fixed() / block;
  Indices at = coordinates(site.source.extents);
  const Index k = Index::variable(at.size(), data.back());
  const Index column = std::exchange(at.back(), k);
  const auto element = [&](size_t input, const Index& i, int64_t count) {
    const bool is_packed = bits == 4 && site.source.constant(input).type == ElementType::Uint8;
    const Shape shape{columns, is_packed ? ceil_div(count, 2) : count};
    const size_t table =
        site.graph.constant(reshape(weight_named(import, node.inputs[input]), shape));
    const Expr stored = site.graph.read(table, {column, is_packed ? i / 2 : i});
    return is_packed ? nibble(stored, i) : stored;
  };
  Site::require(site.source.constant(1).numeric() && site.source.constant(2).numeric() &&
                (!node.has_input(3) || site.source.constant(3).numeric()));
  const Expr q = element(1, k, blocks * block);
  const Expr zero = node.has_input(3) ? element(3, k / block, blocks) : number(bits == 4 ? 8 : 128);
  const Expr term =
      site.graph.read(site.input(0), at) * ((q - zero) * element(2, k / block, blocks));
  const size_t result = site.graph.compute(
      node.op_type, site.source.extents,
      node.has_input(5) ? accumulated() + site.element(5) : accumulated(), term, {data.back()});
  std::get<Stage>(site.graph.steps.back()).product =
      make(MatMul{}, {input("", {1, data.back()}), weight("", {data.back(), columns})});
  return {result};
}

}  // namespace

bool is_zero(const onnx_io::Import& import, const std::string& name) {
  const auto found = import.constants.find(name);
  return name.empty() || (found != import.constants.end() &&
                          std::ranges::all_of(found->second.array.bytes,
                                              [](std::byte b) { return b == std::byte{}; }));
}

Quantized Quantized::at(const onnx_io::Node& node, size_t first) {
  const auto name = [&](size_t i) { return node.has_input(i) ? node.inputs[i] : ""; };
  return {name(first), name(first + 1), name(first + 2), node.get<int64_t>("axis", 1),
          node.get<int64_t>("block_size")};
}

Expr Quantized::parameter(const OperatorSite& site, const std::string& parameter,
                          const Extents& extents, const Indices& at) const {
  const onnx_io::Import& import = site.source.import;
  if (&parameter == &zero && is_zero(import, zero)) return nullptr;
  const ElementType type = import.type_of(parameter);
  Site::require(&parameter == &zero ? is_byte(type) : type == ElementType::Float);
  // As a weight, and not a literal, so that layers of one shape share their kernel.
  const size_t value = import.constants.contains(parameter)
                           ? site.graph.constant(weight_named(import, parameter))
                           : site.value_of(parameter);
  return site.graph.read(value,
                         place_of_parameter(*this, site.graph.values[value].extents, extents, at));
}

Expr Quantized::rounded(const OperatorSite& site, const Expr& steps) const {
  const ElementType type = site.source.import.type_of(site.source.node.outputs[0]);
  Site::require(zero.empty() || site.source.import.type_of(zero) == type);
  const Expr shift = parameter(site, zero, site.source.extents, coordinates(site.source.extents));
  const Expr whole = call("Round", {steps});
  return saturate(site, shift ? whole + shift : whole);
}

std::span<const NativeOperator> quantized_operators() {
  static constexpr auto kTable = std::to_array<NativeOperator>({
      {"ConvInteger", integer_product, 0, true, true},
      {"DequantizeLinear", dequantize, {}, true},
      {"DynamicQuantizeLinear", quantize_dynamically, {}, true, true},
      {"MatMulInteger", integer_product, 0, true, true},
      {"MatMulNBits", matmul_of_blocks},
      {"QLinearAdd", quantized_sum, {}, true},
      {"QLinearConv", requantized_product, {}, true},
      {"QLinearLeakyRelu", quantized_activation, {}, true},
      {"QLinearMatMul", requantized_product, {}, true},
      {"QLinearMul", quantized_elementwise_product, {}, true},
      {"QLinearSigmoid", quantized_activation, {}, true},
      {"QuantizeLinear", quantize, {}, true},
  });
  return kTable;
}

}  // namespace tensormend::native
