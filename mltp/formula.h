#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/shape.h"
#include "mltp/index.h"
#include "mltp/mask.h"

namespace tensormend {

/// One element of an operand. A position outside the operand reads as zero.
struct Read {
  size_t operand = 0;
  Indices position;
};

/// The product of one or two reads, summed over `summed` wherever `mask` holds.
///
/// The output's coordinates are the first variables, and the summation indices follow.
struct Term {
  std::vector<Read> factors;
  Extents summed;
  Mask mask;
};

/// What an operator computes: each output element is the sum of these terms.
///
/// This is an operator's only definition. Evaluation, verification and slicing derive from it.
using Formula = std::vector<Term>;

using OperandShapes = std::span<const Extents>;

/// Throws IrError unless there are from `min` to `max` operands.
inline void require_operands(OperandShapes operands, size_t min, size_t max) {
  if (operands.size() >= min && operands.size() <= max) return;
  throw IrError("takes {} {} operands, not {}", operands.size() < min ? "at least" : "at most",
                operands.size() < min ? min : max, operands.size());
}

}  // namespace tensormend
