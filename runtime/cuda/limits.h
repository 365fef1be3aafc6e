#pragma once

#include "runtime/cuda/code.h"
#include "runtime/plan/plan.h"

namespace tensormend::native::cuda {

// These hold for all compute capabilities from 7.5.
inline constexpr int64_t kWarp = 32;
inline constexpr int64_t kMaxThreadsInABlock = 1024;
inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
inline constexpr size_t kMaxParameterBytes = 4096;
/// Of the 48 KiB that a block may declare, a little is left for its reductions.
inline constexpr int64_t kSharedBytes = 47 << 10;

/// Throws InputError unless a GPU can do each launch of a plan that `validate` accepts.
void check_limits(const Plan& plan);
void check_limits(const Plan& plan, const Cubins& cubins);

}  // namespace tensormend::native::cuda
