#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mltp/formula.h"

namespace tensormend {

/// A function of one number, under its ONNX name.
struct Function {
  std::string_view name;
  double (*apply)(double x, double alpha);
  float default_alpha = 0;  ///< Zero for a function without that parameter.
};

std::span<const Function> functions();

/// Null if there is no such function.
const Function* find_function(std::string_view name);

/// A function applied to each element.
struct Pointwise {
  static constexpr std::string_view kName = "pointwise";
  std::string function;
  std::optional<float> alpha;  ///< As in ONNX, a float32 with a default for each function.

  void attributes(this auto& self, auto visit) {
    visit("function", self.function);
    visit("alpha", self.alpha);
  }
  /// Leaves `alpha` set just if the function has that parameter.
  void fill_defaults(OperandShapes operands);
  [[nodiscard]] Extents result_shape(OperandShapes operands) const;
  /// Says what is read. The function is applied to it afterwards.
  static Formula formula(OperandShapes operands, const Extents& result);

  /// If so, it commutes with any view, and not only with one that has no mask.
  [[nodiscard]] bool keeps_zero() const;
};

/// One output of a node of the source model, about which the IR knows nothing.
struct Opaque {
  static constexpr std::string_view kName = "opaque";
  Shape shape;  ///< Empty if unknown.
  std::string type;
  int64_t node = 0;
  int64_t output = 0;

  void attributes(this auto& self, auto visit) {
    visit("type", self.type);
    visit("node", self.node);
    visit("output", self.output);
  }
  [[nodiscard]] Extents result_shape(OperandShapes /*operands*/) const { return shape; }
};

}  // namespace tensormend
