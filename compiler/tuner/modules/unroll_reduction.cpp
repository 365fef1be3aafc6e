#include <ranges>

#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

void unroll_reduction(Schedule& schedule) {
  // More would take the compiler long, and leave the processor's loop cache.
  constexpr int64_t kMaxSteps = 9;
  constexpr int64_t kMaxInstances = 100;
  int64_t tile = 1;
  for (const size_t variable : loops_of_kind(schedule.nest, Loop::Kind::Unrolled)) {
    tile *= schedule.extent(variable);
  }
  const Variables loops = schedule.open_loops(true);
  // Whole loops from the inside, and then a divisor of the next.
  Shape options{1};
  for (int64_t inner = 1; const size_t variable : std::views::reverse(loops)) {
    for (const int64_t divisor : divisors_of(schedule.extent(variable)) | std::views::drop(1)) {
      const int64_t steps = inner * divisor;
      if (steps <= kMaxSteps && steps * tile <= kMaxInstances) options.push_back(steps);
    }
    inner *= schedule.extent(variable);
  }
  int64_t steps = schedule.sampler.choose("unroll", options);
  for (size_t variable : std::views::reverse(loops)) {
    if (steps == 1) break;
    if (steps < schedule.extent(variable)) variable = schedule.split(variable, steps);
    schedule.mark(variable, Loop::Kind::Unrolled);
    steps /= schedule.extent(variable);
  }
}

}  // namespace tensormend::native::tuner
