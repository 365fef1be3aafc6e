#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "mltp/box.h"
#include "mltp/index.h"

// Where to cut the range 0..count-1 of the stepped variable, so that an expression gets simpler on
// each part. Any partition would be sound, since each part is examined anew. A good one is small.

namespace tensormend {

/// The id of the variable that steps along a progression.
inline constexpr size_t kStep = 0;

/// An axis on which the premise fails is enumerated, up to this length.
inline constexpr int64_t kMaxParts = 1 << 20;

/// A partition of ordinals into two parts or more. Empty if it would have over kMaxParts.
using Split = std::vector<Progression>;

/// Each ordinal alone.
Split singletons(int64_t count);

/// For an index that is not affine in the step. A division gives a period or cuts, whichever makes
/// fewer parts. A minimum or maximum gives cuts.
Split split_for_index(const Index& index, int64_t count);

/// For a condition `index >= 0` that may flip along the step.
Split split_for_condition(const Index& index, int64_t count);

}  // namespace tensormend
