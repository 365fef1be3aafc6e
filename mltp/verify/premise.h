#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "mltp/box.h"
#include "mltp/tensor.h"
#include "mltp/verify/solver.h"

namespace tensormend {

/// Partitions one output axis of some MLTPs into progressions on which the premise of the sampling
/// theorem holds. Within each program, and whatever the other coordinates are, one step along such
/// a progression
///  - moves all unmasked reads of a variable by the same vector, on every path;
///  - leaves the index into a literal fixed, unless the literal is uniform;
///  - flips no mask.
///
/// Coordinates for which this cannot be shown stand alone, which is the fallback to evaluating
/// every position. Empty if that takes too many parts.
std::optional<std::vector<Progression>> partition_axis(std::span<const Tensor> programs,
                                                       size_t axis, Solver& solver);

}  // namespace tensormend
