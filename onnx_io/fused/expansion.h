#pragma once

#include <span>

#include "onnx_io/builder.h"
#include "onnx_io/quantization.h"
#include "onnx_io/types.h"

namespace tensormend::onnx_io {

/// An expansion's assumption that an extent of `value`, or without `axis` its rank, never changes.
struct ShapeAssumption {
  std::string value;
  std::optional<size_t> axis;
};

/// One fused node, as its definition sees it. A form that has no definition throws IrError.
struct Expansion {
  const Node& node;
  const Types& seen;  ///< Of its inputs, in a run.
  Builder& builder;
  std::vector<ShapeAssumption>& assumptions;
  std::optional<int> release;  ///< See `expand_fused_nodes`.

  [[nodiscard]] Value input(size_t i) const;
  /// These return the seen rank or extent of input `i`, and record that as an assumption.
  [[nodiscard]] size_t assume_rank(size_t i) const;
  [[nodiscard]] int64_t assume_extent(size_t i, size_t axis) const;
  [[nodiscard]] bool is_set(std::string_view flag) const { return node.get<int64_t>(flag) != 0; }
  /// That the node has no input from `first` on.
  void require_no_inputs_from(size_t first) const;

  [[nodiscard]] Value operator()(std::string_view op_type, const std::vector<Value>& inputs,
                                 std::vector<Attribute> attributes = {}) const {
    return builder.node(op_type, inputs, {}, std::move(attributes));
  }
  [[nodiscard]] Value number(float value) const { return builder.constant(Array::of({}, {value})); }
  [[nodiscard]] Value integer(int64_t value) const;
  [[nodiscard]] Value list(const Shape& values) const {
    return builder.constant(Array::list(values));
  }
  /// `x`, plus that input if the node has it.
  [[nodiscard]] Value plus_input(const Value& x, size_t i) const;
  [[nodiscard]] Value cast(const Value& x, ElementType type) const;
  [[nodiscard]] Value unsqueezed(const Value& x, const Shape& axes) const;
  /// Of the last axis.
  [[nodiscard]] Value features(const Value& x, int64_t start, int64_t end, int64_t step = 1) const;
  /// A scalar.
  [[nodiscard]] Value extent(const Value& x, int64_t axis) const;
  /// From 0 up to that extent.
  [[nodiscard]] Value positions(const Value& x, int64_t axis) const;
};

struct FusedOperator {
  std::string_view domain;
  std::string_view op_type;
  /// The node's outputs by place. One that has no definition has no name, or is left out.
  std::vector<Value> (*expand)(const Expansion&);
};

/// The tables of the files in this folder.
std::span<const FusedOperator> fused_attention_operators();
std::span<const FusedOperator> fused_feature_operators();

}  // namespace tensormend::onnx_io
