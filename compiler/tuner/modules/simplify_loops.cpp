#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

void simplify_loops(Schedule& schedule) {
  if (!schedule.nest.term) fuse_runs(schedule.nest, schedule.values);
  for (const size_t variable : schedule.open_loops(true)) split_digits(schedule.nest, variable);
}

}  // namespace tensormend::native::tuner
