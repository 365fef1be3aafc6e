#pragma once

#include <string_view>

#include "mltp/formula.h"

namespace tensormend {

/// a + b, with NumPy's broadcasting.
struct Add {
  static constexpr std::string_view kName = "add";

  static Extents result_shape(OperandShapes operands);
  static Formula formula(OperandShapes operands, const Extents& result);
};

/// a * b, with NumPy's broadcasting.
struct Mul {
  static constexpr std::string_view kName = "mul";

  static Extents result_shape(OperandShapes operands);
  static Formula formula(OperandShapes operands, const Extents& result);
};

/// [..., M, K] times [..., K, N]. The leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "matmul";

  static Extents result_shape(OperandShapes operands);
  static Formula formula(OperandShapes operands, const Extents& result);
};

/// A matrix applied along one axis: out[.., i, ..] = sum over j of matrix[i, j] * x[.., j, ..].
///
/// It is a matmul between two reshapes. As one operator it leaves the other axes apart, which keeps
/// indices affine and boxes few.
struct Transform {
  static constexpr std::string_view kName = "transform";
  int64_t axis = 0;

  void attributes(this auto& self, auto visit) { visit("axis", self.axis); }
  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

/// The sum over `axes`, which stay with an extent of 1.
struct Sum {
  static constexpr std::string_view kName = "sum";
  Shape axes;

  void attributes(this auto& self, auto visit) { visit("axes", self.axes); }
  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

/// The position that broadcasting reads in an operand of shape `operand`.
Indices broadcast_position(std::span<const Index> position, std::span<const Index> operand);

/// Throws IrError unless `shape` has an axis `axis`.
void require_axis(int64_t axis, const Extents& shape);

}  // namespace tensormend
