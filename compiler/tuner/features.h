#pragma once

#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace tensormend::native::tuner {

using Features = std::vector<float>;

/// What the cost model sees of a candidate's scheduled nests: operation counts, tiles, strides,
/// reuse, and the cache lines that each level of memory hands over. Most are relative to the work,
/// so that they mean the same for a family's other kernels. Their number is always the same.
Features features_of(std::span<const Nest> nests, std::span<const Value> values);

}  // namespace tensormend::native::tuner
