#include <algorithm>
#include <ranges>

#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {
namespace {

/// The cache of sums is on a thread's stack, and pays only while it stays near the core.
constexpr int64_t kMaxCachedSums = 2048;

/// The loops of each level of one sort, the outermost first.
std::vector<Variables> levels_of(Schedule& schedule, bool reducing, size_t count) {
  std::vector<Variables> levels(count);
  // A reduction is mostly left whole, at the inside.
  std::vector<double> odds(count, 1);
  odds.back() = reducing ? 20 : 0.5;
  for (size_t variable : schedule.open_loops(reducing)) {
    const Shape factors =
        schedule.sampler.tile(fmt::format("tile_i{}", variable), schedule.extent(variable), odds);
    for (size_t level = 0; level < count; ++level) {
      if (factors[level] == 1) continue;
      levels[level].push_back(variable);
      const int64_t rest = schedule.extent(variable) / factors[level];
      if (rest > 1) variable = schedule.split(variable, rest);
    }
  }
  return levels;
}

void tile_levels(Schedule& schedule, const std::string& structure) {
  Nest& nest = schedule.nest;
  const auto count = [&](char sort) {
    return static_cast<size_t>(std::ranges::count(structure, sort));
  };
  // Without a reduction, two levels make the patches of a transpose, and more make nothing new.
  const std::vector<Variables> spatial = levels_of(schedule, false, nest.term ? count('S') : 2);
  const std::vector<Variables> summed = levels_of(schedule, true, count('R'));
  std::erase_if(nest.loops, [](const Loop& loop) {
    return loop.kind == Loop::Kind::Serial && loop.extent == 1;
  });
  const auto unrolled = [&](bool reducing) {
    return loops_where(nest, [&](const Loop& loop) {
      return loop.kind == Loop::Kind::Unrolled && loop.reduces == reducing;
    });
  };
  const Variables tile = unrolled(false);
  const auto arrange = [&](std::string_view order) {
    Variables loops;
    for (size_t s = 0, r = 0; const char sort : order) {
      if (sort == 'R') loops.append_range(summed[r++]);
      if (sort == 'S' && s < spatial.size()) loops.append_range(spatial[s++]);
    }
    schedule.reorder(chain(loops, unrolled(true), tile, loops_of_kind(nest, Loop::Kind::Vector)));
  };
  arrange(structure);
  int64_t sums =
      element_count(each(tile, [&](size_t variable) { return schedule.extent(variable); }));
  for (const Loop& loop : nest.carrying_loops()) sums *= loop.reduces ? 1 : loop.extent;
  if (sums > kMaxCachedSums) arrange(std::string(count('S'), 'S') + std::string(count('R'), 'R'));
}

}  // namespace

Module multi_level_tiling(std::string structure) {
  return std::bind_back(tile_levels, std::move(structure));
}

}  // namespace tensormend::native::tuner
