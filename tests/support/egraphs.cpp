#include "tests/support/egraphs.h"

#include "mltp/parse.h"
#include "optimizer/egraph/saturate.h"

namespace tensormend::test {

ClassId add(EGraph& graph, const Tensor& program) {
  return graph.add_program(program, [&](const Input& leaf) { return graph.add(make(leaf), {}); })
      .back();
}

bool reaches(const std::string& text, std::span<const Rule> rules) {
  const std::vector<Tensor> pair = parse_program(text + " return start, goal");
  EGraph graph;
  const ClassId start = add(graph, pair[0]);
  saturate(graph, rules, {}, [](const Tensor& a, const Tensor& b) { return verify(a, b); });
  const ClassId goal = add(graph, pair[1]);
  return graph.find(start) == graph.find(goal);
}

}  // namespace tensormend::test
