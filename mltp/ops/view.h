#pragma once

#include <string_view>

#include "mltp/formula.h"

namespace tensormend {

/// out[i] = x[at(i)] where `where(i)` holds and at(i) lies inside x, and zero elsewhere.
///
/// It covers reshape, transpose, slice, every padding mode, broadcast, flip, windows,
/// depth-to-space and nearest resize. Two views compose into one, so that layout changes cancel
/// without a rule for each pair.
struct View {
  static constexpr std::string_view kName = "view";
  Extents shape;
  Indices at;
  Mask where;

  void attributes(this auto& self, auto visit) {
    visit("at", self.at);
    visit("where", self.where);
  }

  [[nodiscard]] Extents result_shape(OperandShapes operands) const {
    require_operands(operands, 1, 1);
    if (at.size() != operands[0].size()) {
      throw IrError("has {} indices for an operand of shape {}", at.size(), operands[0]);
    }
    return shape;
  }

  [[nodiscard]] Formula formula(OperandShapes /*operands*/, const Extents& /*result*/) const {
    return {{.factors = {{0, at}}, .mask = where}};
  }
};

}  // namespace tensormend
