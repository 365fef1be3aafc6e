#pragma once

#include <string_view>

#include "onnx_io/import.h"
#include "onnx_io/known_operators.h"

namespace tensormend::onnx_io {

/// The entry of `Import::lowerings` for one node. It may add derived weights to the constants.
/// In a dynamic import it may add to the node's `premise`.
Tensor lower(const Node& node, Import& import, Mask* premise = nullptr);

/// One node, as a lowering sees it. Whatever a lowering asks for and cannot have throws IrError,
/// as an ill-formed program does, and the node then stays opaque.
struct Site {
  const Node& node;
  Import& import;
  Shape shape;              ///< Of the output, at the typical sizes.
  Extents extents = shape;  ///< Only by a rule of infer_extents.h, where the import is dynamic.
  Mask* premise = nullptr;
  bool any_type = false;  ///< Operands are inputs, whatever they hold.

  [[nodiscard]] int64_t opset() const { return import.model.opset(); }
  [[nodiscard]] Tensor operand(size_t i) const;
  /// `x` with the extents that it is taken to have where it is broadcast to `target`.
  [[nodiscard]] Tensor broadcast(const Tensor& x, const Extents& target) const;
  [[nodiscard]] Tensor broadcast(size_t i) const { return broadcast(operand(i), extents); }
  /// `x` with the extents `wanted`, which the premise then holds equal to its own.
  [[nodiscard]] Tensor fitted(const Tensor& x, const Extents& wanted) const;
  [[nodiscard]] const Array& constant(size_t i) const;
  /// A list that is an attribute in old opsets and input `i` in new ones. Empty if absent.
  [[nodiscard]] Shape list(std::string_view attribute, size_t i) const;
  /// The same, where it may have symbols.
  [[nodiscard]] Indices sizes(std::string_view attribute, size_t i) const;
  /// A Resize's, if it has them.
  [[nodiscard]] std::vector<float> scales() const;
  /// The attributes that convolutions and pools share, with explicit pads only.
  [[nodiscard]] Window window(const Tensor& x) const;
  /// The same with `auto_pad` resolved, for a kernel with the extents `taps`.
  [[nodiscard]] Window padded_window(const Tensor& x, const Shape& taps) const;
  /// That an index without variables is not negative. It must be so at the typical sizes, and
  /// joins the premise.
  void assume(const Index& non_negative) const;
  void assume_equal(const Index& a, const Index& b) const;
  /// A place on an axis, which may count from its end, clamped as Slice does. What holds for it at
  /// the typical sizes is assumed.
  [[nodiscard]] Index position(const Index& given, const Index& extent, const Index& least,
                               const Index& most) const;
  /// An axis that may count from the end.
  [[nodiscard]] static int64_t axis(int64_t number, size_t rank);
  static void require(bool expressible);
};

struct Lowering {
  std::string_view op_type;
  Tensor (*lower)(const Site&);
};

/// The operators that only move data, and those that compute, and Fourier transforms.
std::span<const Lowering> layout_lowerings();
std::span<const Lowering> arithmetic_lowerings();
std::span<const Lowering> fourier_lowerings();

}  // namespace tensormend::onnx_io
