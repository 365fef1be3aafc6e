#pragma once

#include "onnx_io/import.h"

namespace tensormend {

/// `count` positions along an axis, from `start` on. Neither has a variable.
struct Interval {
  Index start;
  Index count;
  bool operator==(const Interval&) const = default;
};

/// An interval for each axis.
using Crop = std::vector<Interval>;

inline Crop all_of(const Extents& extents) {
  return each(extents, [](const Index& extent) { return Interval{0, extent}; });
}

/// Which elements of a node's result each element of its operands can reach. That is all that
/// demand needs to know of an operator, be it linear or not.
struct Reach {
  struct Operand {
    /// For each axis of the result, the one coordinate that is reached, in terms of the operand's
    /// coordinates. Empty where it may be any.
    std::vector<std::optional<Index>> at;
    Crop read;  ///< All that the whole result reads.
  };

  /// For each input. One that holds sizes or settings, or is omitted, has none.
  std::vector<std::optional<Operand>> operands;
  /// For each axis of the result, whether the node gives an interval of it from intervals of its
  /// operands.
  std::vector<bool> separable;
  /// The result is all that the first operand has in `read`, in the same order.
  bool only_reshapes = false;
  /// Of a convolution of static extents, whose intervals also need their halo.
  std::optional<Window> window;
  Shape taps;

  /// Empty for an operator that has no rule, or whose extents are unknown.
  static std::optional<Reach> of(const onnx_io::Import& import, size_t node);

  /// What that part of the result reads of an operand. It is whole on the axes that are not
  /// separable.
  [[nodiscard]] Crop read_for(const Crop& result, size_t operand, const Extents& extents) const;
};

/// The operators that only give their operand other extents.
inline constexpr std::string_view kReshapes = "Flatten Reshape Squeeze Unsqueeze";

}  // namespace tensormend
