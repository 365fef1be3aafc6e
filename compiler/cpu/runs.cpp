#include "compiler/cpu/runs.h"

#include <algorithm>
#include <map>

namespace tensormend::native::cpu {

std::vector<Run> runs_among(std::span<const Access> accesses, const Loop& lanes, const Nest& nest,
                            int64_t width) {
  std::vector<Loop> unrolled = nest.loops;
  std::erase_if(unrolled,
                [](const Loop& loop) { return loop.kind != Loop::Kind::Unrolled || loop.reduces; });
  std::map<std::pair<size_t, Index>, std::map<int64_t, Access>> lines;
  Indices instance = nest.variables();
  for_each_position(each(unrolled, &Loop::extent), [&](const Position& position) {
    for (size_t i = 0; i < unrolled.size(); ++i) instance[unrolled[i].variable] = position[i];
    for (const Access& given : accesses) {
      const Access access = given.substitute(instance);
      const Index& offset = access.at.front();
      if (!access.where.never() && !Access{.where = access.where}.mentions(lanes.variable))
        lines[{access.buffer, offset - offset.constant()}].emplace(offset.constant(), access);
    }
  });

  std::vector<Run> runs;
  for (const auto& [start, line] : lines) {
    const std::optional<Index> stride = start.second.slope(lanes.variable);
    if (!stride) continue;
    for (const auto& [place, access] : line) {
      if (!line.contains(place - 1) || std::ssize(runs.back().members) == width)
        runs.push_back({.stride = *stride});
      runs.back().members.push_back(access);
    }
  }
  std::erase_if(runs, [](const Run& run) { return run.members.size() < 2; });
  return runs;
}

}  // namespace tensormend::native::cpu
