#include "compiler/passes/staged_images.h"

#include <algorithm>
#include <ranges>

namespace tensormend::native {
namespace {

constexpr int64_t kPageFloats = 1024;
/// More than a set has ways.
constexpr int64_t kLeastChannels = 12;

bool aliases(const Value& value) {
  return value.pinned && !value.layout.fixed && !value.constant() &&
         value.type == ElementType::Float && value.extents.size() > 2 && !value.extents.dynamic() &&
         value.shape()[1] >= kLeastChannels && value.strides()[1] % kPageFloats == 0;
}

Stage copy_of(size_t from, size_t to, const Graph& graph) {
  Nest nest = Nest::over(to, graph.values[to].extents);
  nest.value = graph.read(from, nest.store.at);
  return {std::move(nest), "transpose"};
}

}  // namespace

void stage_aliased_images(Graph& graph) {
  const std::vector<Stage*> stages = graph.stages();
  for (auto place = graph.steps.begin(); place != graph.steps.end(); ++place) {
    auto* stage = std::get_if<Stage>(&*place);
    if (stage == nullptr || !stage->nest.has(Loop::Kind::Unrolled)) continue;
    const auto staged = [&](size_t port) {
      const size_t copy = graph.add({.extents = graph.values[port].extents});
      graph.values[copy].layout = {.inner = 1, .fixed = true};
      stage->nest.change_accesses([&](Access& access) {
        if (access.buffer == port) access.buffer = copy;
      });
      return copy;
    };
    const size_t result = stage->nest.store.buffer;
    const auto writes_it = [&](const Stage* other) { return other->nest.store.buffer == result; };
    if (aliases(graph.values[result]) && std::ranges::count_if(stages, writes_it) == 1)
      graph.steps.emplace(std::next(place), copy_of(staged(result), result, graph));
    // A combination has many loads of its operand, and an epilogue one of each.
    const std::vector<Access> loads = stage->nest.loads();
    if (loads.empty()) continue;
    const size_t source = loads.front().buffer;
    if (aliases(graph.values[source]) && stage->nest.loads_of(source).size() > 2)
      graph.steps.emplace(place, copy_of(source, staged(source), graph));
  }
}

}  // namespace tensormend::native
