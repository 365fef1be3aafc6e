#include "mltp/ops/nonlinear.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tensormend {
namespace {

constexpr std::array kFunctions{
    Function{"Abs", [](double x, double) { return std::abs(x); }},
    Function{"Elu", [](double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }, 1},
    Function{"Erf", [](double x, double) { return std::erf(x); }},
    Function{"HardSwish", [](double x, double) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
    Function{"LeakyRelu", [](double x, double alpha) { return x < 0 ? alpha * x : x; }, 0.01F},
    Function{"Relu", [](double x, double) { return std::max(x, 0.0); }},
    Function{"Sigmoid", [](double x, double) { return 1 / (1 + std::exp(-x)); }},
    Function{"Tanh", [](double x, double) { return std::tanh(x); }},
};

}  // namespace

std::span<const Function> functions() { return kFunctions; }

const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

void Pointwise::fill_defaults(OperandShapes /*operands*/) {
  const Function* known = find_function(function);
  if (known == nullptr) return;
  alpha = known->default_alpha == 0 ? std::nullopt
                                    : std::optional(alpha.value_or(known->default_alpha));
}

Extents Pointwise::result_shape(OperandShapes operands) const {
  require_operands(operands, 1, 1);
  if (find_function(function) == nullptr) throw IrError("knows no function \"{}\"", function);
  return operands[0];
}

Formula Pointwise::formula(OperandShapes /*operands*/, const Extents& result) {
  return {{.factors = {{0, coordinates(result)}}}};
}

bool Pointwise::keeps_zero() const {
  return find_function(function)->apply(0, alpha.value_or(0)) == 0;
}

}  // namespace tensormend
