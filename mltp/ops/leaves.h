#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mltp/formula.h"
#include "mltp/rational.h"

namespace tensormend {

/// A variable that changes from run to run. Variables of one name are the same variable.
struct Input {
  static constexpr std::string_view kName = "input";
  std::string name;
  Extents shape;

  [[nodiscard]] Extents result_shape(OperandShapes operands) const {
    require_operands(operands, 0, 0);
    return shape;
  }
};

/// A variable whose value is known ahead of time, so that work on weights alone is free. A proof
/// treats it as any other variable, and holds for any weights.
struct Weight : Input {
  static constexpr std::string_view kName = "weight";
};

/// Exact numbers in row-major order.
struct Literal {
  static constexpr std::string_view kName = "literal";
  Shape shape;
  std::vector<Rational> values;

  void attributes(this auto& self, auto visit) { visit("values", self.values); }

  [[nodiscard]] Extents result_shape(OperandShapes operands) const {
    require_operands(operands, 0, 0);
    if (std::ssize(values) != element_count(shape)) {
      throw IrError("has {} values for the shape {}", values.size(), shape);
    }
    return shape;
  }
};

}  // namespace tensormend
