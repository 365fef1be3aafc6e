#include "compiler/cuda/patches.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/ir/loops.h"
#include "compiler/ir/schedule.h"
#include "runtime/cuda/limits.h"

namespace tensormend::native::cuda {
namespace {

/// The strides of some axes in shared memory, the innermost first, and then the size of all. An odd
/// stride spreads an axis over all banks.
Shape odd_strides(const Shape& extents) {
  Shape strides{1};
  for (const int64_t extent : extents) strides.push_back(strides.back() * extent | 1);
  return strides;
}

Shape most_iterations(const Nest& nest, const Variables& loops) {
  return each(loops, [&](size_t variable) { return nest.loop(variable).count().range().max; });
}

}  // namespace

bool has_room_for_patch(const Nest& nest, const Shape& extents) {
  const Shape tile = most_iterations(nest, loops_of_kind(nest, Loop::Kind::Unrolled));
  return !nest.term && !nest.integer && !nest.has(Loop::Kind::Vector) &&
         !nest.has(Loop::Kind::Shared) &&
         odd_strides(chain(extents, tile)).back() * int64_t{sizeof(float)} <= kSharedBytes;
}

void collect_patch(Kernel& kernel) {
  Nest compute = kernel.nests.front();
  if (compute.patch == 0) return;
  Variables grid = loops_of_kind(compute, Loop::Kind::Parallel);
  Variables patch(std::from_range, grid | std::views::reverse | std::views::take(compute.patch));
  grid.resize(grid.size() - std::exchange(compute.patch, 0));
  for (const size_t variable : grid | std::views::drop(1)) fuse(compute, grid.front(), variable);
  compute.loop(grid.front()).kind = Loop::Kind::Shared;

  patch.append_range(loops_of_kind(compute, Loop::Kind::Unrolled));
  const Shape strides = odd_strides(most_iterations(compute, patch));
  Index place;
  for (const auto& [variable, stride] : std::views::zip(patch, strides))
    place = place + compute.loop(variable).index() * stride;
  Nest store = compute;
  compute.store = {kernel.parameters.size(), {place}};
  kernel.parameters.push_back({.per_thread = strides.back()});

  store.value = load(compute.store);
  std::ranges::stable_sort(patch, std::greater(), [&](size_t variable) {
    return stride_of(store.store, variable, store);
  });
  reorder(store, patch);
  for (const size_t variable : patch) parallelize(store, variable);
  kernel.nests = {std::move(compute), std::move(store)};
}

}  // namespace tensormend::native::cuda
