#include "onnx_io/emit.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "onnx_io/export_dynamic_view.h"
#include "onnx_io/export_patch.h"
#include "onnx_io/export_view.h"

namespace tensormend::onnx_io {
namespace {

using Operands = std::vector<Value>;

class Emitter {
 public:
  Emitter(Builder& builder, const NameSet& existing, const ConstantValues& values, Folding folding,
          const SymbolSources& symbols)
      : builder_(builder),
        sizes_(builder, symbols),
        existing_(existing),
        values_(values),
        folding_(folding) {}

  void emit_all(std::span<const Tensor> roots) {
    const std::vector<Tensor> nodes =
        post_order(roots, [](const IrNode& node) { return !node.constant; });
    for (const Tensor& node : nodes) {
      for (const Tensor& operand : node->operands) ++readers_[operand->digest];
    }
    for (const Tensor& node : nodes) {
      if (!node->constant) value_of(node);
    }
  }

  /// Its operands have been emitted unless they are constant, so the recursion stays shallow.
  Value value_of(const Tensor& tensor) {
    if (const auto known = emitted_.find(tensor->digest); known != emitted_.end()) {
      return known->second;
    }
    return emitted_[tensor->digest] = compute(tensor);
  }

 private:
  using IrNode = tensormend::Node;

  Value compute(const Tensor& tensor) {
    const Input* variable = tensor->variable();
    if (variable != nullptr && (!tensor->constant || existing_.contains(variable->name))) {
      return {variable->name, tensor->shape, tensor->shape};
    }
    if (!tensor->constant) return emit_operator(*tensor);
    const bool stored = variable != nullptr || variables_of(tensor).empty() ||
                        folding_ == Folding::Ahead || (!within_constant_ && !grows(tensor));
    if (stored) return builder_.constant(values_(tensor));
    const bool outer = std::exchange(within_constant_, true);
    Value value = emit_operator(*tensor);
    within_constant_ = outer;
    return value;
  }

  static bool grows(const Tensor& constant) {
    int64_t weights = 0;
    for (const Tensor& variable : variables_of(constant)) weights += element_count(variable->shape);
    return element_count(constant->shape) > weights;
  }

  Value emit_operator(const IrNode& node) {
    return std::visit([&](const auto& op) { return emit(op, node); }, node.op);
  }

  Operands operands_of(const IrNode& node) {
    Operands operands;
    for (const Tensor& operand : node.operands) operands.push_back(value_of(operand));
    return operands;
  }

  static std::vector<Attribute> attributes_of(const Window& window, const IrNode& node) {
    const Shape after = each(window.after, [](int64_t pad) { return std::max<int64_t>(pad, 0); });
    return {{"kernel_shape", spatial(node.operands[1]->shape)},
            {"strides", window.strides},
            {"dilations", window.dilations},
            {"pads", chain(window.before, after)},
            {"group", window.groups}};
  }

  Value emit(const Conv& op, const IrNode& node) {
    return builder_.node("Conv", operands_of(node), node.shape, attributes_of(op, node));
  }

  Value emit(const ConvTranspose& op, const IrNode& node) {
    std::vector<Attribute> attributes = attributes_of(op, node);
    attributes.push_back(
        {"output_padding", each(op.after, [](int64_t pad) { return std::max<int64_t>(-pad, 0); })});
    return builder_.node("ConvTranspose", operands_of(node), node.shape, std::move(attributes));
  }

  Value emit(const Transform& op, const IrNode& node) {
    const Value x = value_of(node.operands[1]);
    const auto axis = node.extents.begin() + op.axis;
    const Index outer = Extents(node.extents.begin(), axis).product();
    const Index inner = Extents(axis + 1, node.extents.end()).product();
    const int64_t from = x.shape[op.axis];
    const auto reshaped = [&](const Value& value, const Extents& shape) {
      return node.dynamic ? sizes_.reshaped(value, shape) : value.reshaped(shape.fixed());
    };
    if (inner == 1) {
      const Value matrix = value_of(transpose(node.operands[0], {1, 0}));
      return reshaped(builder_.node("MatMul", {reshaped(x, {outer, from}), matrix},
                                    Extents{outer, *axis}.typical()),
                      node.extents);
    }
    const Value matrix = value_of(node.operands[0]);
    return reshaped(builder_.node("MatMul", {matrix, reshaped(x, {outer, from, inner})},
                                  Extents{outer, *axis, inner}.typical()),
                    node.extents);
  }

  Value emit(const Pointwise& op, const IrNode& node) {
    std::vector<Attribute> attributes;
    if (op.alpha) attributes.push_back({"alpha", *op.alpha});
    const auto apply = [&](const Tensor& operand) {
      const Value x = value_of(operand);
      return builder_.node(op.function, {x.reshaped(x.stored)}, x.stored, attributes)
          .reshaped(operand->shape);
    };
    const Tensor& operand = node.operands[0];
    const auto* concat = operand->as<Concat>();
    if (concat == nullptr || readers_[operand->digest] > 1) return apply(operand);
    // Each part is still in the cache just after it is made.
    return builder_.concat({std::from_range, std::views::transform(operand->operands, apply)},
                           concat->axis);
  }

  Value emit(const Add& /*op*/, const IrNode& node) {
    return builder_.node("Add", operands_of(node), node.shape);
  }
  Value emit(const Mul& /*op*/, const IrNode& node) {
    return builder_.node("Mul", operands_of(node), node.shape);
  }
  Value emit(const MatMul& /*op*/, const IrNode& node) {
    return builder_.node("MatMul", operands_of(node), node.shape);
  }
  Value emit(const Sum& op, const IrNode& node) {
    return builder_.sum(value_of(node.operands[0]), op.axes);
  }
  Value emit(const Concat& op, const IrNode& node) {
    return builder_.concat(operands_of(node), op.axis);
  }
  Value emit(const View& op, const IrNode& node) {
    if (node.dynamic)
      return export_dynamic_view(builder_, sizes_, value_of(node.operands[0]), node);
    return export_view(builder_, value_of(node.operands[0]), op,
                       readers_[node.operands[0]->digest] > 1);
  }
  Value emit(const Patch& op, const IrNode& node) {
    return export_patch(builder_, operands_of(node), op);
  }

  template <class T>
    requires(std::derived_from<T, Input> || std::same_as<T, Literal> || std::same_as<T, Opaque>)
  static Value emit(const T& /*op*/, const IrNode& /*node*/) {
    throw InternalError("{} has no ONNX operator", T::kName);
  }

  Builder& builder_;
  SizeBuilder sizes_;
  const NameSet& existing_;
  const ConstantValues& values_;
  Folding folding_;
  bool within_constant_ = false;
  std::unordered_map<Digest, Value> emitted_;
  std::unordered_map<Digest, int> readers_;
};

}  // namespace

Fragment emit(std::span<const NamedTensor> outputs, int64_t opset, const NameSet& existing,
              const ConstantValues& values, Folding folding, const SymbolSources& symbols) {
  Builder builder(opset, existing);
  Emitter emitter(builder, existing, values, folding, symbols);
  std::vector<Tensor> roots;
  for (const NamedTensor& output : outputs) roots.push_back(output.tensor);
  emitter.emit_all(roots);
  for (const auto& [name, tensor] : outputs) builder.publish(emitter.value_of(tensor), name);
  return std::move(builder).finish();
}

}  // namespace tensormend::onnx_io
