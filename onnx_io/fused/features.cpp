// Operators that treat each token alone: norms, activations and products.

#include <limits>
#include <numbers>
#include <ranges>

#include "onnx_io/fused/expansion.h"
#include "onnx_io/lower.h"

namespace tensormend::onnx_io {
namespace {

using Outputs = std::vector<Value>;

constexpr float kEpsilonOfBert = 1e-12F;

Value mean_of_features(const Expansion& op, const Value& x) {
  if (op.builder.opset() < 18) return op("ReduceMean", {x}, {{"axes", Shape{-1}}});
  return op("ReduceMean", {x, op.list({-1})});
}

Value rms_norm(const Expansion& op, const Value& x, size_t scale, float epsilon) {
  const Value square = op(
      "Add", {mean_of_features(op, op("Mul", {x, x})), op.number(op.node.get("epsilon", epsilon))});
  return op("Mul", {op("Div", {x, op("Sqrt", {square})}), op.input(scale)});
}

/// The shift is the input after `scale`.
Value layer_norm(const Expansion& op, const Value& x, size_t scale, float epsilon) {
  if (op.builder.opset() < 17) {
    const Value centred = op("Sub", {x, mean_of_features(op, x)});
    return op.plus_input(rms_norm(op, centred, scale, epsilon), scale + 1);
  }
  std::vector inputs{x, op.input(scale)};
  if (op.node.has_input(scale + 1)) inputs.push_back(op.input(scale + 1));
  return op("LayerNormalization", inputs, {{"epsilon", op.node.get("epsilon", epsilon)}});
}

/// ONNX Runtime has both in the standard domain, the first for opsets that lack it.
Outputs plain_norm(const Expansion& op) {
  const auto axis = op.node.get<int64_t>("axis", -1);
  Site::require(!op.node.understood() &&
                (axis == -1 || std::cmp_equal(axis + 1, op.assume_rank(0))));
  const auto norm = op.node.op_type == "LayerNormalization" ? layer_norm : rms_norm;
  return {norm(op, op.input(0), 1, 1e-5F)};
}

Outputs skip_norm(const Expansion& op) {
  const bool centres = op.node.op_type == "SkipLayerNormalization";
  const Value sum = op("Add", {op.plus_input(op.input(0), centres ? 4 : 3), op.input(1)});
  return {(centres ? layer_norm : rms_norm)(op, sum, 2, kEpsilonOfBert), {}, {}, sum};
}

Outputs embeddings(const Expansion& op) {
  // The fused operator rejects a negative id, which Gather would count from the end.
  const auto look_up = [&](size_t table, size_t ids) {
    const Value index = op.cast(op.input(ids), ElementType::Int64);
    const Value out_of_range = op.integer(std::numeric_limits<int32_t>::max());
    return op("Gather", {op.input(table),
                         op("Where", {op("Less", {index, op.integer(0)}), out_of_range, index})});
  };
  Value sum =
      op("Add", {look_up(2, 0), op.node.has_input(8)
                                    ? look_up(3, 8)
                                    : op("Gather", {op.input(3), op.positions(op.input(0), 1)})});
  if (op.node.has_input(1)) sum = op("Add", {sum, look_up(4, 1)});
  Value lengths;
  if (op.node.has_input(7)) {
    const Value ones = op.cast(
        op("Equal", {op.cast(op.input(7), ElementType::Int64), op.integer(1)}), ElementType::Float);
    const Value counts = op.builder.sum({ones.name, {1, 1}, {1, 1}}, {1});
    lengths = op.cast(op("Reshape", {counts, op.list({-1})}), ElementType::Int32);
  }
  return {layer_norm(op, sum, 5, kEpsilonOfBert), lengths, sum};
}

Outputs gelu(const Expansion& op) {
  using namespace std::numbers;
  const Value x = op.plus_input(op.input(0), 1);
  const auto times = [&](const Value& y, float factor) {
    return op("Mul", {y, op.number(factor)});
  };
  const Value cubic = op("Add", {x, times(op("Mul", {op("Mul", {x, x}), x}), 0.044715F)});
  const Value gate = op.node.op_type == "FastGelu"
                         ? op("Tanh", {times(cubic, sqrt2_v<float> * inv_sqrtpi_v<float>)})
                         : op("Erf", {times(x, sqrt2_v<float> / 2)});
  return {op("Mul", {times(x, 0.5F), op("Add", {gate, op.number(1)})})};
}

Outputs swish(const Expansion& op) {
  const Value slope = op.number(op.node.get("alpha", op.node.standard() ? 1 : 1.702F));
  return {op("Mul", {op.input(0), op("Sigmoid", {op("Mul", {op.input(0), slope})})})};
}

Outputs scaled_matmul(const Expansion& op) {
  Site::require(!op.is_set("transBatchA") && !op.is_set("transBatchB"));
  const auto factor = [&](size_t i, std::string_view transposed) {
    if (!op.is_set(transposed) || op.assume_rank(i) < 2) return op.input(i);
    Shape order(std::from_range, std::views::iota(0Z, static_cast<int64_t>(op.assume_rank(i))));
    std::swap(order.back(), order.end()[-2]);
    return op("Transpose", {op.input(i)}, {{"perm", order}});
  };
  const Value product = op("MatMul", {factor(0, "transA"), factor(1, "transB")});
  return {op("Mul", {product, op.number(op.node.get("alpha", 1.0F))})};
}

}  // namespace

std::span<const FusedOperator> fused_feature_operators() {
  static constexpr auto kTable = std::to_array<FusedOperator>({
      {"", "LayerNormalization", plain_norm},
      {"", "SimplifiedLayerNormalization", plain_norm},
      {"", "Swish", swish},
      {kOrtDomain, "BiasGelu", gelu},
      {kOrtDomain, "EmbedLayerNormalization", embeddings},
      {kOrtDomain, "FastGelu", gelu},
      {kOrtDomain, "FusedMatMul", scaled_matmul},
      {kOrtDomain, "Gelu", gelu},
      {kOrtDomain, "QuickGelu", swish},
      {kOrtDomain, "SkipLayerNormalization", skip_norm},
      {kOrtDomain, "SkipSimplifiedLayerNormalization", skip_norm},
  });
  return kTable;
}

}  // namespace tensormend::onnx_io
