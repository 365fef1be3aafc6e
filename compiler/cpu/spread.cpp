#include "compiler/cpu/spread.h"

#include <algorithm>

namespace tensormend::native::cpu {

Spread spread_of(const Access& access, const Loop& lanes, const Nest& nest, int64_t width) {
  using enum Spread::Kind;
  if (!access.mentions(lanes.variable)) return {};
  Indices values = nest.variables();
  values[lanes.variable] = 0;
  const Index across = access.at.front() - access.at.front().substitute(values);
  const auto varies = [&](const Index& condition) { return condition.mentions(lanes.variable); };
  if (across.variables() != lanes.index().variables()) return {Scattered};
  if (std::ranges::any_of(access.where.conditions(), varies))
    return {across == lanes.index() ? Masked : Scattered, across};
  if (across == lanes.index()) return {Consecutive, across};
  if (lanes.dynamic) return {Scattered};
  return {across.range().min >= 0 && across.range().max < width ? Window : Scattered, across};
}

}  // namespace tensormend::native::cpu
