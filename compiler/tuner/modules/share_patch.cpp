#include "compiler/cuda/patches.h"
#include "compiler/tuner/modules/modules.h"
#include "runtime/cuda/limits.h"

namespace tensormend::native::tuner {

void share_patch(Schedule& schedule) {
  const Variables threads = loops_of_kind(schedule.nest, Loop::Kind::Parallel);
  if (threads.size() < 3) return;
  const Shape sides{schedule.extent(threads.back()), schedule.extent(threads.end()[-2])};
  if (element_count(sides) >= cuda::kWarp && cuda::has_room_for_patch(schedule.nest, sides))
    schedule.nest.patch = schedule.sampler.choose("patch", {0, 2});
}

}  // namespace tensormend::native::tuner
