#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "mltp/tensor.h"

namespace tensormend::onnx_io {

/// A view with its output axes cut into the digits that its divisions ask for. Cutting is a
/// reshape, so it is free, and it leaves most digits of most views affine.
struct DigitView {
  Shape source;  ///< The operand's shape.
  Shape digits;  ///< The output's shape.
  Indices at;    ///< Over `coordinates(digits)`.
  Mask where;    ///< Also keeps `at` inside the source.

  static DigitView of(const Shape& source, const Shape& shape, Indices at, Mask where);
};

/// A stretch of one source axis: the digit `at[axis] / stride % extent`.
struct SourcePart {
  size_t axis;
  int64_t stride;
  int64_t extent;
  std::optional<size_t> carried;  ///< The output digit that it simply equals, if any.
};

/// The output digits that are a whole part of the source, which nothing else depends on.
std::vector<size_t> carried_digits(const DigitView& view);

/// The source cut into parts, in row-major order, so that each of `carried` is one. Empty if they
/// do not nest.
std::optional<std::vector<SourcePart>> source_parts(const DigitView& view,
                                                    std::span<const size_t> carried);

}  // namespace tensormend::onnx_io
