#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

void bind_threads(Schedule& schedule) {
  for (const size_t variable : schedule.open_loops(false))
    schedule.mark(variable, Loop::Kind::Parallel);
}

}  // namespace tensormend::native::tuner
