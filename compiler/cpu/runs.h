#pragma once

#include <span>
#include <vector>

#include "compiler/ir/nest.h"

namespace tensormend::native::cpu {

/// Accesses whose lanes lie far apart, but which lie side by side themselves. Each lane then moves
/// its elements at once, and the vectors are transposed in registers. That is how a kernel with
/// channels in its lanes reads and writes an image that has them first.
struct Run {
  std::vector<Access> members;  ///< In the order of their offsets.
  Index stride;                 ///< From one lane to the next.
};

/// Those of up to `width` members among the instances of some accesses, over the unrolled loops.
std::vector<Run> runs_among(std::span<const Access> accesses, const Loop& lanes, const Nest& nest,
                            int64_t width);

}  // namespace tensormend::native::cpu
