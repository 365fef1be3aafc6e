#pragma once

#include <expected>
#include <span>

#include "mltp/tensor.h"

namespace tensormend {

/// Some values of a symbol that stand for all from `least` up.
struct Cutoff {
  int64_t least = 1;
  Shape witnesses;
};

/// Shows that MLTPs which are equal at the witnesses are equal for each value of `symbol` from
/// `least` up, whatever the other symbols are. The typical value is among those. docs/method.md
/// gives the argument.
///
/// The error is an index or a condition that stands in the way.
std::expected<Cutoff, Index> find_cutoff(std::span<const Tensor> programs, const Index& symbol);

}  // namespace tensormend
