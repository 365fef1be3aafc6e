#pragma once

#include <span>
#include <vector>

#include "compiler/ir/graph.h"

// The default schedules for a GPU. print_cuda.h says what their loops mean.

namespace tensormend::native::cuda {

/// See `Backend::schedules`.
///
/// Neighbouring threads go along the loop at which a warp touches the fewest sectors of memory. A
/// thread of a product keeps a tile of rows by filters in registers. A reduction along memory, or
/// with too few results to fill the GPU, is shared by a team. A transpose gets a patch.
std::vector<Nest> schedules_of(const Nest& given, std::span<const Value> values,
                               int multiprocessors);

/// See `Backend::packing_order`. Neighbouring threads then read neighbouring weights.
std::vector<Loop> packing_order(const Nest& nest);

}  // namespace tensormend::native::cuda
