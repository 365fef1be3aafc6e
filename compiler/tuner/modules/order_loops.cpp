#include <algorithm>

#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {
namespace {

/// Moves one of the loops behind the others: most likely the last.
Variables with_innermost(Schedule& schedule, std::string_view site, Variables loops,
                         double odds_of_last) {
  if (loops.empty()) return loops;
  std::vector<double> odds(loops.size(), 1);
  odds.back() = odds_of_last;
  const auto chosen = std::ranges::find(loops, schedule.choose_loop(site, loops, odds));
  std::rotate(chosen, chosen + 1, loops.end());
  return loops;
}

}  // namespace

void order_loops(Schedule& schedule) {
  const Nest& nest = schedule.nest;
  Variables reduction = schedule.open_loops(true);
  for (const Access& data : accesses_of(nest.term)) {
    if (schedule.values[data.buffer].packable()) continue;
    // Loops that move a mask go outside, so that the innermost has fixed pointers.
    std::ranges::stable_sort(reduction, std::greater(), [&](size_t variable) {
      return std::pair(Access{.where = data.where}.mentions(variable),
                       stride_of(data, variable, nest));
    });
    break;
  }
  const Variables results = with_innermost(schedule, "inner", outer_loops(nest), nest.term ? 1 : 8);
  schedule.reorder(chain(results, with_innermost(schedule, "inner_sum", reduction, 12)));
}

}  // namespace tensormend::native::tuner
