#include "compiler/passes/long_sums.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/schedule.h"

namespace tensormend::native {
namespace {

constexpr int64_t kMaxTerms = 4096;
constexpr int64_t kTermsInAPart = 1024;

/// The innermost loops of the reduction, with about `kTermsInAPart` iterations. It may split one.
std::vector<size_t> loops_of_a_part(Nest& nest) {
  std::vector<size_t> variables;
  int64_t room = kTermsInAPart;
  for (const std::vector<Loop> loops = nest.loops; const Loop& loop : std::views::reverse(loops)) {
    if (!loop.reduces || room < 2) break;
    const int64_t most = loop.count().range().max;
    variables.push_back(most <= room ? loop.variable : split(nest, loop.variable, room));
    room /= most;
  }
  return variables;
}

/// Returns the stage of the parts, and leaves `stage` to add them up.
Stage take_parts(Stage& stage, Graph& graph) {
  Nest& whole = stage.nest;
  const std::vector<size_t> inner = loops_of_a_part(whole);
  Nest parts{.loops = whole.loops, .value = accumulated(), .term = whole.term};
  std::erase_if(whole.loops,
                [&](const Loop& loop) { return std::ranges::contains(inner, loop.variable); });
  for (const Loop& loop : whole.loops) {
    parts.loop(loop.variable).reduces = false;
    parts.store.at.push_back(loop.index());
  }
  parts.store.buffer = graph.add({.extents = each(whole.loops, &Loop::count)});
  whole.term = load(parts.store);
  return {std::move(parts), stage.label};
}

}  // namespace

void split_long_sums(Graph& graph) {
  for (auto place = graph.steps.begin(); place != graph.steps.end(); ++place) {
    auto* stage = std::get_if<Stage>(&*place);
    if (stage == nullptr || stage->nest.reducer != Reducer::Sum || stage->product ||
        stage->nest.integer)
      continue;
    // A dynamic sum may be long, whatever it typically is.
    const auto may_grow = [](const Loop& loop) { return loop.reduces && loop.dynamic; };
    for (bool is_long = std::ranges::any_of(stage->nest.loops, may_grow);
         is_long || stage->nest.iterations(true) > kMaxTerms; is_long = false) {
      graph.steps.emplace(place, take_parts(*stage, graph));
    }
  }
}

}  // namespace tensormend::native
