#pragma once

#include <span>

#include "compiler/ir/graph.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::cpu {

/// The two loops that one has become.
struct Lanes {
  size_t vectors;  ///< Over whole registers.
  size_t lane;
};

/// The digit of a loop's variable from the place value `low` up to `high`.
struct Digit {
  size_t variable;
  int64_t low;
  int64_t high;
  /// The instructions of the nest, if it is vectorized there. That weighs idle lanes, scattered
  /// elements, and the sum across lanes after a reduction.
  double cost = 0;
};

/// Where a nest may be vectorized, the cheapest first. If it has no loop for that, it gets one.
std::vector<Digit> vector_digits(Nest& nest, std::span<const Value> values, const Isa& isa);
Lanes vectorize_digit(Nest& nest, const Digit& digit, const Isa& isa);

}  // namespace tensormend::native::cpu
