#pragma once

#include <string_view>
#include <vector>

#include "mltp/box.h"
#include "mltp/formula.h"

namespace tensormend {

/// The operands one after another along `axis`.
struct Concat {
  static constexpr std::string_view kName = "concat";
  int64_t axis = 0;

  void attributes(this auto& self, auto visit) { visit("axis", self.axis); }
  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

/// The first operand, with each of the disjoint `boxes` overwritten by one further operand.
struct Patch {
  static constexpr std::string_view kName = "patch";
  std::vector<Box> boxes;

  void attributes(this auto& self, auto visit) { visit("boxes", self.boxes); }
  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  [[nodiscard]] Formula formula(OperandShapes operands, const Extents& result) const;
};

}  // namespace tensormend
