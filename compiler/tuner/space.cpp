#include "compiler/tuner/space.h"

#include "compiler/tuner/modules/modules.h"
#include "runtime/cuda/limits.h"

namespace tensormend::native::tuner {

Space cpu_space(const cpu::Isa& isa, int threads) {
  return {.modules = {simplify_loops, vector_lanes(isa), register_tile(isa.registers), order_loops,
                      unroll_reduction, multi_level_tiling("SSRSR"), parallel_loops(threads)}};
}

Space cuda_space() {
  constexpr int64_t kRegisters = 16;  // Of up to four floats each.
  return {.modules = {simplify_loops, thread_lanes, register_tile(kRegisters), order_loops,
                      unroll_reduction, multi_level_tiling("SSSRR"), bind_threads, share_patch},
          .block_bytes = cuda::kSharedBytes};
}

Candidate replay(const Space& space, const RowGroup& group, std::vector<Value>& values,
                 const Trace& earlier, Random& random) {
  Sampler sampler(earlier, random);
  std::vector<Nest> nests =
      unscheduled(group, block_rows(group, sampler), values, 1, space.block_bytes);
  for (size_t stage = 0; Nest& nest : nests) {
    sampler.enter(fmt::format("s{}.", stage++));
    Schedule schedule{std::move(nest), values, sampler};
    for (const Module& module : space.modules) module(schedule);
    nest = std::move(schedule.nest);
  }
  return {std::move(sampler).finish(), std::move(nests)};
}

}  // namespace tensormend::native::tuner
