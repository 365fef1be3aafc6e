#pragma once

#include <functional>

#include "compiler/lower.h"
#include "compiler/tuner/schedule.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::tuner {

/// The schedules that the tuner may try on a target.
struct Space {
  std::vector<Module> modules;    ///< For each stage, in order.
  double block_bytes = HUGE_VAL;  ///< See `in_blocks`.
};

Space cpu_space(const cpu::Isa& isa, int threads);
Space cuda_space();

/// A point of a space.
struct Candidate {
  Trace trace;
  std::vector<Nest> nests;  ///< For `variant_from`.
};

/// Replays `earlier`, and samples what that does not decide. It may add values.
Candidate replay(const Space& space, const RowGroup& group, std::vector<Value>& values,
                 const Trace& earlier, Random& random);

}  // namespace tensormend::native::tuner
