#include "compiler/cuda/print_cuda.h"
#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

void thread_lanes(Schedule& schedule) {
  for (const size_t variable : schedule.open_loops(false)) split_digits(schedule.nest, variable);
  const Variables loops = chain(schedule.open_loops(false), schedule.open_loops(true));
  // A transform has dozens of numbers in a thread already.
  if (loops.empty() || schedule.nest.has(Loop::Kind::Unrolled) ||
      schedule.sampler.choose("has_lanes", {0, 1}, {1, 4}) == 0) {
    return;
  }
  const size_t variable = schedule.choose_loop("lanes", loops);
  const int64_t most = schedule.nest.loop(variable).reduces ? cuda::kThreadsInATeam : cuda::kVector;
  Shape widths;
  for (int64_t width = 2; width <= std::min(most, schedule.extent(variable)); width *= 2) {
    widths.push_back(width);
  }
  const int64_t width = schedule.sampler.choose("width", widths, {widths.begin(), widths.end()});
  schedule.mark(schedule.split(variable, width), Loop::Kind::Vector);
}

}  // namespace tensormend::native::tuner
