#include <ranges>

#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {
namespace {

/// With more operations, it surely pays to start the threads.
constexpr int64_t kMuchWork = 200'000;

void spread(Schedule& schedule, int threads) {
  const Nest& nest = schedule.nest;
  if (nest.has(Loop::Kind::Shared)) return;
  Shape counts;
  std::vector<double> odds;
  if (nest.iterations(false) * nest.iterations(true) < kMuchWork) {
    counts = {0};
    odds = {1};
  }
  int64_t leading = 0;
  for (int64_t tasks = 1; const Loop& loop : nest.loops) {
    if (loop.reduces || loop.kind != Loop::Kind::Serial) break;
    tasks *= loop.extent;
    counts.push_back(++leading);
    const double busy =
        static_cast<double>(tasks) / static_cast<double>(ceil_div(tasks, threads) * threads);
    odds.push_back(busy > 0.95 ? 1 : 0.01 * busy);
  }
  if (counts.empty()) return;
  const int64_t count = schedule.sampler.choose("parallel", counts, odds);
  for (const Loop& loop : nest.loops | std::views::take(count))
    schedule.mark(loop.variable, Loop::Kind::Parallel);
}

}  // namespace

Module parallel_loops(int threads) { return std::bind_back(spread, threads); }

}  // namespace tensormend::native::tuner
