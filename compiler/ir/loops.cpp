#include "compiler/ir/loops.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/schedule.h"

namespace tensormend::native {

int64_t stride_of(const Access& access, size_t variable, const Nest& nest) {
  Position at(nest.variables().size());
  const int64_t start = access.at.front().evaluate(at);
  at[variable] = 1;
  return std::abs(access.at.front().evaluate(at) - start);
}

Variables loops_where(const Nest& nest, const std::function<bool(const Loop&)>& wanted) {
  Variables variables;
  for (const Loop& loop : nest.loops) {
    if (wanted(loop)) variables.push_back(loop.variable);
  }
  return variables;
}

Variables loops_of_kind(const Nest& nest, Loop::Kind kind) {
  return loops_where(nest, [&](const Loop& loop) { return loop.kind == kind; });
}

Variables outer_loops(const Nest& nest) {
  Variables variables = loops_where(nest, [](const Loop& loop) {
    return loop.kind == Loop::Kind::Serial && !loop.reduces && !loop.once();
  });
  std::ranges::stable_sort(variables, std::greater(),
                           [&](size_t variable) { return stride_of(nest.store, variable, nest); });
  return variables;
}

bool run_on(const Nest& nest, size_t outer, size_t inner, std::span<const Value> values) {
  return std::ranges::all_of(chain(nest.loads(), std::vector{nest.store}), [&](const Access& a) {
    if (values[a.buffer].packable()) return a.mentions(outer) == a.mentions(inner);
    const Access mask{.where = a.where};
    const Index& offset = a.at.front();
    const std::optional<Index> step = offset.slope(inner);
    return !mask.mentions(outer) && !mask.mentions(inner) && step &&
           offset.slope(outer) == *step * nest.loop(inner).count();
  });
}

void fuse_runs(Nest& nest, std::span<const Value> values) {
  const Variables loops = outer_loops(nest);
  for (size_t i = loops.size(); i-- > 1;) {
    if (run_on(nest, loops[i - 1], loops[i], values)) fuse(nest, loops[i - 1], loops[i]);
  }
}

void split_digits(Nest& nest, size_t variable) {
  for (const int64_t bound : std::views::reverse(digit_bounds(nest, variable))) {
    if (nest.loop(variable).count() % bound == 0) variable = split(nest, variable, bound);
  }
}

}  // namespace tensormend::native
