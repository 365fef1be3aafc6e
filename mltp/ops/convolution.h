#pragma once

#include <string_view>

#include "mltp/formula.h"

namespace tensormend {

/// How a kernel moves over 1 to 3 spatial axes. A list left empty takes its default.
struct Window {
  Shape strides;
  Shape dilations;
  Shape before;  ///< Padding at the start of each axis.
  Shape after;   ///< Padding at the end.
  int64_t groups = 1;

  void attributes(this auto& self, auto visit) {
    visit("strides", self.strides);
    visit("dilations", self.dilations);
    visit("before", self.before);
    visit("after", self.after);
    visit("groups", self.groups);
  }

  void fill_defaults(OperandShapes operands);

  /// The distance from the first to the last of `taps` taps along a spatial axis, inclusive.
  [[nodiscard]] int64_t reach(size_t axis, int64_t taps) const {
    return checked_mul(taps - 1, dilations[axis]) + 1;
  }
};

/// Operands: x [N, C, spatial...], w [F, C / groups, taps...] and optionally a bias [F].
struct Conv : Window {
  static constexpr std::string_view kName = "conv";

  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

/// Operands: x [N, C, spatial...], w [C, F / groups, taps...] and optionally a bias [F].
///
/// Padding crops the output. `after` may be negative down to 1 - stride: ONNX's output padding.
struct ConvTranspose : Window {
  static constexpr std::string_view kName = "conv_transpose";

  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

/// The axes after batch and channel.
template <class List>
List spatial(const List& shape) {
  return {shape.begin() + 2, shape.end()};
}

}  // namespace tensormend
