#include "compiler/passes/dot_operands.h"

namespace tensormend::native {

void fix_dot_operands(Graph& graph) {
  for (auto place = graph.steps.begin(); place != graph.steps.end(); ++place) {
    auto* stage = std::get_if<Stage>(&*place);
    if (stage == nullptr || !stage->nest.is_dot()) continue;
    Nest& nest = stage->nest;
    Access data = nest.factors().front();
    const Value source = graph.values[data.buffer];
    const size_t axis = stage->bundled_axis;
    if ((source.pinned || source.layout.fixed || source.constant()) &&
        source.layout.inner != axis) {
      Nest copy = Nest::over(graph.add({source.extents, source.type}), source.extents);
      copy.value = load({std::exchange(data.buffer, copy.store.buffer), copy.store.at});
      graph.steps.emplace(place, Stage{std::move(copy), "view"});
      nest.term = call("Mul", {load(data), nest.term->operands[1]});
    }
    graph.values[data.buffer].layout = {.inner = axis, .fixed = true};
  }
}

}  // namespace tensormend::native
