#include "optimizer/skip/guard.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/branches.h"
#include "onnx_io/export.h"
#include "optimizer/skip/magnitudes.h"

namespace tensormend {

using onnx_io::Graph;
using onnx_io::Model;
using onnx_io::StoredTensor;
using onnx_io::Value;
using onnx_io::ValueInfo;

DemandGuard::DemandGuard(const onnx_io::Import& import, const ModelDemand& demand,
                         bool bounds_inputs)
    : import_(import), before_(demand.nodes.size()) {
  const Graph& graph = import.model.graph;
  const std::vector<bool> relied_on = demand.relied_on(graph);
  // A node without a rule for its extents must have run, so that they can be looked at.
  for (size_t i = 0; i < import.premises.size(); ++i)
    before_[i] = relied_on[i] && !import.premises[i];
  before_ = with_ancestors(graph, before_);

  onnx_io::NameSet read;
  std::vector<std::string> roots = each(graph.inputs, &ValueInfo::name);
  for (const auto& [i, node] : std::views::enumerate(graph.nodes)) {
    if (before_[i] && demand.nodes[i].form != NodeForm::Whole)
      throw IrError("the extents after it are not known");
    if (before_[i]) known_.insert_range(node.outputs);
    if (!relied_on[i]) continue;
    read.insert_range(reads_of(node));
    if (!import.dynamic()) continue;
    const std::optional<Mask>& premise = import.premises[i];
    if (!premise) roots.append_range(node.outputs);
    sizes_.conditions.insert_range(premise.value_or(Mask()).conditions());
    for (const std::string& name : node.outputs)
      sizes_.require_positive(import.extents_of(name).value_or(Extents()));
  }
  for (const auto& [node, own] : std::views::zip(graph.nodes, demand.nodes)) {
    // Slice would clamp an index that Gather refuses.
    if (!node.is("Gather") || !own.reach) continue;
    const Extents table = import.extents_of(node.inputs[0]).value_or(Extents());
    for (const auto& [part, extent] :
         std::views::zip(own.reach->read_for(own.need.crop, 0, table), table))
      sizes_.conditions.insert({part.start, extent - part.start - part.count});
  }
  for (const BlockedAttention& one : demand.attentions) {
    const Extents scores = import.extents_of(one.softmax->softmax->outputs[0]).value_or(Extents());
    sizes_.conditions.insert(scores.back() - one.blocks);
  }
  for (const std::string& name : roots) {
    if (!read.contains(name) || import.constants.contains(name)) continue;
    if (import.sizes.contains(name))
      throw IrError("its extents depend on the elements of {:?}", name);
    if (import.extents.contains(name)) sizes_.add_input(name, import.extents.at(name));
    if (bounds_inputs && import.type_of(name) == ElementType::Float &&
        std::ranges::contains(graph.inputs, name, &ValueInfo::name))
      bounded_.push_back(name);
  }
}

Graph DemandGuard::branch(const Model& model, const std::string& name,
                          onnx_io::NameSet& taken) const {
  Graph graph{.nodes = model.graph.nodes, .name = name};
  std::erase_if(graph.nodes, [&](const onnx_io::Node& node) {
    return !node.outputs.empty() && known_.contains(node.outputs[0]);
  });
  const auto producers = producers_of(graph);
  for (const ValueInfo& output : model.graph.outputs) {
    if (producers.contains(output.name) &&
        !std::ranges::contains(graph.outputs, output.name, &ValueInfo::name))
      graph.outputs.push_back({output.name, {output.type.element}});
  }
  std::set<std::string> own(std::from_range, std::views::keys(producers));
  own.erase("");
  const auto reads = count_reads(graph);
  for (const StoredTensor& tensor : model.graph.initializers) {
    const bool is_new =
        !std::ranges::contains(import_.model.graph.initializers, tensor.name, &StoredTensor::name);
    const bool is_small = import_.constants.contains(tensor.name) &&
                          tensor.array.bytes.size() <= onnx_io::kLeastSharedBytes;
    if (!reads.contains(tensor.name) || !(is_new || is_small)) continue;
    graph.initializers.push_back(tensor);
    own.insert(tensor.name);
  }
  std::unordered_map<std::string, std::string> names;
  for (const std::string& value : own)
    names[value] = onnx_io::unused_name(taken, fmt::format("{}/{}", name, value));
  rename(graph, names);
  return graph;
}

Model DemandGuard::around(const Model& sparing) const {
  const Graph& original = import_.model.graph;
  onnx_io::NameSet taken = names_in(sparing.graph);
  taken.merge(names_in(original));
  Model model = import_.model;
  model.graph.nodes.clear();
  for (const auto& [node, before] : std::views::zip(original.nodes, before_)) {
    if (before) model.graph.nodes.push_back(node);
  }
  Graph then = branch(sparing, "sparing", taken);
  onnx_io::Node choice = choice_of(model, onnx_io::unused_name(taken, "may_spare"), std::move(then),
                                   branch(import_.model, "whole", taken));
  choice.name = onnx_io::unused_name(taken, "demand_guard");
  for (const auto producers = producers_of(original); const ValueInfo& output : original.outputs) {
    if (producers.contains(output.name) && !known_.contains(output.name) &&
        !std::ranges::contains(choice.outputs, output.name))
      choice.outputs.push_back(output.name);
  }

  onnx_io::Builder builder(model.opset(), taken);
  Value holds =
      import_.dynamic()
          ? sizes_.admitted(builder)
          : builder.constant(Array::generate(ElementType::Bool, {}, [](int64_t) { return 1.0; }));
  for (const std::string& name : bounded_) {
    const Value squares = builder.node("ReduceSumSquare", {{name}}, {}, {{"keepdims", int64_t{0}}});
    const Value bound = builder.constant(Array::of({}, {kLargestInput * kLargestInput}));
    holds = builder.node("And", {holds, builder.node("Less", {squares, bound}, {})}, {});
  }
  builder.publish(holds, choice.inputs.front());
  std::move(builder).add_to(model);
  model.graph.nodes.push_back(std::move(choice));
  drop_orphans(model, original);
  return model;
}

}  // namespace tensormend
