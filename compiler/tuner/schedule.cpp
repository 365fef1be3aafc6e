#include "compiler/tuner/schedule.h"

#include "compiler/ir/schedule.h"

namespace tensormend::native::tuner {

Variables Schedule::open_loops(bool reducing) const {
  return loops_where(nest, [&](const Loop& loop) {
    return loop.kind == Loop::Kind::Serial && loop.reduces == reducing && loop.extent > 1;
  });
}

size_t Schedule::choose_loop(std::string_view site, const Variables& loops,
                             std::vector<double> odds) {
  return sampler.choose(site, {loops.begin(), loops.end()}, std::move(odds));
}

size_t Schedule::split(size_t variable, int64_t factor) {
  const size_t inner = native::split(nest, variable, factor);
  sampler.note(fmt::format("i{} = split(i{}, {})", inner, variable, factor));
  return inner;
}

void Schedule::fuse(size_t outer, size_t inner) {
  native::fuse(nest, outer, inner);
  sampler.note(fmt::format("fuse(i{}, i{})", outer, inner));
}

void Schedule::reorder(const Variables& variables) {
  native::reorder(nest, variables);
  sampler.note(fmt::format("reorder(i{})", fmt::join(variables, ", i")));
}

void Schedule::mark(size_t variable, Loop::Kind kind) {
  nest.loop(variable).kind = kind;
  sampler.note(fmt::format("{}(i{})", kind, variable));
}

}  // namespace tensormend::native::tuner
