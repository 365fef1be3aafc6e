#include "optimizer/selection/model_egraph.h"

#include <algorithm>
#include <utility>

#include "mltp/build.h"
#include "onnx_io/dataflow.h"

namespace tensormend {

bool is_end_view(const Node& term, const Replacement& replacement) {
  return term.as<View>() != nullptr && !term.constant &&
         (term.digest == replacement.program->digest || term.operands[0]->as<Input>() != nullptr);
}

ModelEGraph::ModelEGraph(const onnx_io::Import& model) : import(&model) {
  const std::vector<onnx_io::Node>& nodes = model.model.graph.nodes;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    std::vector<ClassId> children;
    for (const std::string& name : onnx_io::reads_of(nodes[i])) children.push_back(class_of(name));
    for (int64_t output = 0; output < std::ssize(nodes[i].outputs); ++output) {
      const std::string& name = nodes[i].outputs[output];
      if (name.empty()) continue;
      classes[name] =
          graph.add(make(Opaque{model.ir_shape(name), nodes[i].op_type, i, output}), children);
    }
    // No rule may match a node whose rounding a sensitive operator relies on.
    if (!model.lowerings[i] || model.lowerings[i]->constant ||
        model.get_exactness(nodes[i].outputs.front()) != onnx_io::Exactness::Tolerance)
      continue;
    const NodeId first_added = graph.size();
    std::vector<NodeId> steps = add_program(model.lowerings[i]);
    graph.merge(class_of(nodes[i].outputs.front()), steps.back());
    std::erase_if(steps,
                  [&](NodeId id) { return id < first_added || graph.node(id).children.empty(); });
    if (!steps.empty()) lowerings.push_back(std::move(steps));
  }
  for (const std::string& name : onnx_io::roots_of(model.model.graph))
    roots.push_back(class_of(name));
  first_new = graph.size();
}

ClassId ModelEGraph::class_of(const std::string& value) {
  if (!classes.contains(value))
    classes[value] = graph.add(input(value, import->ir_shape(value)), {});
  return classes.at(value);
}

std::vector<NodeId> ModelEGraph::add_program(const Tensor& program) {
  return graph.add_program(program, [&](const Input& leaf) { return class_of(leaf.name); });
}

bool ModelEGraph::add(const Replacement& replacement, size_t index, size_t room) {
  if (post_order({&replacement.program, 1}, [](const Node& node) {
        return !node.constant;
      }).size() > room) {
    stop_reason = std::max(stop_reason, StopReason::NodeLimit);
    return false;
  }
  // What a rule has made is found again, or else is joined to the model once the rule applies.
  const ClassId target =
      replacement.made ? add_program(replacement.made).back() : class_of(replacement.output);
  const NodeId first_added = graph.size();
  const std::vector<NodeId> added = add_program(replacement.program);
  const NodeId head = added[added.size() - (replacement.program->as<View>() != nullptr ? 2 : 1)];
  for (NodeId id = first_added; id < graph.size(); ++id) {
    if (!is_end_view(*graph.node(id).term, replacement)) graph.seal(id);
  }
  if (head < first_added) return false;
  heads[head] = index;
  graph.merge(target, added.back());
  return true;
}

bool ModelEGraph::run(std::span<const Rule> rules, bool tidy, SaturationLimits limits,
                      const Verifier& verifier) {
  limits.first_new = tidy ? first_new : 0;
  Saturation result = saturate(graph, rules, limits, verifier);
  stop_reason = std::max(stop_reason, result.stop_reason);
  unproved.merge(result.unproved);
  (tidy ? tidyings : rewrites).append_range(result.applications);
  return !result.applications.empty();
}

std::set<NodeId> ModelEGraph::idle_lowerings() const {
  std::set<NodeId> idle;
  for (const std::vector<NodeId>& steps : lowerings) {
    const auto untouched = [&](NodeId id) {
      return id == steps.back() || graph.members(id).size() == 1;
    };
    if (std::ranges::all_of(steps, untouched)) idle.insert(steps.back());
  }
  return idle;
}

std::set<ClassId> ModelEGraph::contested() const {
  std::set<ClassId> all;
  const std::set<NodeId> idle = idle_lowerings();
  for (const std::vector<NodeId>& steps : lowerings) {
    if (!idle.contains(steps.back())) all.insert(graph.find(steps.back()));
  }
  for (NodeId id = first_new; id < graph.size(); ++id) all.insert(graph.find(id));
  for (const auto* applications : {&rewrites, &tidyings}) {
    for (const Application& application : *applications) {
      for (const NodeId id : application.match) all.insert(graph.find(id));
    }
  }
  return all;
}

}  // namespace tensormend
