#pragma once

#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "runtime/cpu/isa.h"

// The default schedules for a CPU. They need no measurement, and leave a few choices to one.

namespace tensormend::native::cpu {

/// What a core can keep near, beside whatever streams through. Half of a common L2 cache.
inline constexpr double kCacheBytes = 512e3;

/// See `Backend::schedules`.
///
/// A reduction gets a tile of accumulators in registers: rows of the data by vectors of filters.
/// Any other nest runs in the order in which it stores.
std::vector<Nest> schedules_of(const Nest& given, std::span<const Value> values, const Isa& isa,
                               int threads);

/// For a kernel that runs once, and so must be quick to compile: vectors of `lanes` consecutive
/// results, in the order in which they lie.
Nest in_store_order(Nest nest, int64_t lanes);

/// Has a transform fetch what its next tile reads and writes. Those are more streams than a
/// processor follows by itself.
void prefetch_tiles(Nest& nest, std::span<const Value> values);

/// Has a product fetch its next panel of weights while it multiplies by this one.
void prefetch_weights(Nest& nest, std::span<const Value> values);

}  // namespace tensormend::native::cpu
