#pragma once

#include "onnx_io/builder.h"

namespace tensormend::onnx_io {

/// A transposition of a tensor that is seen as having the shape `extents`, with as few axes as it
/// can have: those that stay neighbours are one.
class Permutation {
 public:
  /// Axis i of the result is axis `order[i]`.
  Permutation(const Shape& extents, const Shape& order);

  /// In units of the time to copy an element.
  [[nodiscard]] double cost() const;
  /// The result is wanted in the shape `shape`.
  [[nodiscard]] Value emit(Builder& builder, const Value& x, const Shape& shape) const;

 private:
  Shape extents_;
  Shape order_;
};

}  // namespace tensormend::onnx_io
