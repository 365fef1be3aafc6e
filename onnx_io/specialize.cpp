#include "onnx_io/specialize.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "onnx_io/branches.h"
#include "onnx_io/builder.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/types.h"

namespace tensormend::onnx_io {
namespace {

class Guard {
 public:
  Guard(const Model& general, const Model& tuned, SharedWeights placement)
      : general_(general), taken_(names_in(general.graph)), result_(general) {
    taken_.merge(names_in(tuned.graph));
    Graph& outer = result_.graph;
    outer.nodes.clear();
    outer.value_infos.clear();
    choose_outer_weights(tuned, placement);
    for (const ValueInfo& input : outer.inputs) outer_names_.insert(input.name);
    for (const std::string& name : outer.sparse_initializers) outer_names_.insert(name);
  }

  Model finish(const Model& tuned, const InputShapes& shapes) && {
    Graph fast = branch(tuned.graph, "tuned");
    fast.value_infos.clear();
    pin_shapes(fast, shapes);
    Graph slow = branch(general_.graph, "general");
    const std::string is_tuned = condition(shapes);
    if (general_.opset() < 11) hide_output_shapes(fast, is_tuned);
    Node choice = choice_of(general_, is_tuned, std::move(fast), std::move(slow));
    choice.name = fresh("guard");
    for (const ValueInfo& output : general_.graph.outputs) {
      if (!outer_names_.contains(output.name) &&
          !std::ranges::contains(choice.outputs, output.name)) {
        choice.outputs.push_back(output.name);
      }
    }
    result_.graph.nodes.push_back(std::move(choice));
    return std::move(result_);
  }

 private:
  std::string fresh(std::string_view stem) { return unused_name(taken_, stem); }

  void choose_outer_weights(const Model& tuned, SharedWeights placement) {
    std::unordered_map<std::string, const Array*> shared;
    if (placement == SharedWeights::Outside) {
      for (const StoredTensor& tensor : tuned.graph.initializers) {
        shared[tensor.name] = &tensor.array;
      }
    }
    for (const Node& node : general_.graph.nodes) {
      if (!node.is("Conv") && !node.is("BatchNormalization")) continue;
      for (const std::string& name : node.inputs) shared.erase(name);
    }
    NameSet overridable;
    for (const ValueInfo& input : general_.graph.inputs) overridable.insert(input.name);
    NameSet inner;
    std::erase_if(result_.graph.initializers, [&](const StoredTensor& tensor) {
      const auto other = shared.find(tensor.name);
      const bool outside =
          (!general_.lists_initializers() && overridable.contains(tensor.name)) ||
          (other != shared.end() && tensor.array.bytes.size() > kLeastSharedBytes &&
           other->second->bytes.data() == tensor.array.bytes.data());
      (outside ? outer_names_ : inner).insert(tensor.name);
      return !outside;
    });
    std::erase_if(result_.graph.inputs,
                  [&](const ValueInfo& input) { return inner.contains(input.name); });
  }

  /// A branch's outputs need names of their own, and each a node that computes it.
  Graph branch(const Graph& source, const std::string& name) {
    Graph graph{.nodes = source.nodes,
                .initializers = source.initializers,
                .value_infos = source.value_infos,
                .name = name};
    std::erase_if(graph.initializers,
                  [&](const StoredTensor& t) { return outer_names_.contains(t.name); });
    std::erase_if(graph.value_infos,
                  [&](const ValueInfo& info) { return outer_names_.contains(info.name); });
    const auto producers = producers_of(graph);
    std::unordered_map<std::string, std::string> names;
    for (const ValueInfo& output : general_.graph.outputs) {
      if (outer_names_.contains(output.name) || names.contains(output.name)) continue;
      names[output.name] = fresh(name + "/" + output.name);
      graph.outputs.push_back(output);
      if (producers.contains(output.name)) continue;
      graph.outputs.back().name = fresh(name + "/copy");
      graph.nodes.push_back(
          {.op_type = "Identity", .inputs = {output.name}, .outputs = {graph.outputs.back().name}});
    }
    rename(graph, names);
    return graph;
  }

  /// A Reshape to the shape that an input has already is free, and tells the runtime that shape.
  void pin_shapes(Graph& graph, const InputShapes& shapes) {
    const auto reads = count_reads(graph);
    std::unordered_map<std::string, std::string> names;
    for (const auto& [name, shape] : shapes) {
      if (reads.contains(name) && element_count(shape) > 0) names[name] = fresh("pinned/" + name);
    }
    rename(graph, names);
    for (const auto& [name, shape] : shapes) {
      if (!names.contains(name)) continue;
      graph.initializers.push_back({.name = fresh("shape/" + name), .array = Array::list(shape)});
      graph.nodes.insert(graph.nodes.begin(), {.op_type = "Reshape",
                                               .inputs = {name, graph.initializers.back().name},
                                               .outputs = {names.at(name)}});
    }
  }

  /// An old If takes any static extent of one branch for its own. So each output is reshaped to its
  /// own shape plus a zero that is known only at run time.
  void hide_output_shapes(Graph& graph, const std::string& is_tuned) {
    const auto add = [&](const char* op_type, std::vector<std::string> inputs,
                         std::vector<Attribute> attributes = {}) {
      graph.nodes.push_back({op_type,
                             std::move(inputs),
                             {fresh(fmt::format("hidden_{}", graph.nodes.size()))},
                             std::move(attributes)});
      return graph.nodes.back().outputs.front();
    };
    const std::string zero = add("Cast", {add("Not", {is_tuned})},
                                 {{"to", int64_t{std::to_underlying(ElementType::Int64)}}});
    for (ValueInfo& output : graph.outputs) {
      if (output.type.element == ElementType::Undefined) continue;
      output.name = add("Reshape", {output.name, add("Add", {add("Shape", {output.name}), zero})});
    }
  }

  /// Uses only what every opset from 7 has. Returns the name of the result.
  std::string condition(const InputShapes& shapes) {
    std::string name = fresh("has_tuned_shapes");
    Builder builder(general_.opset(), taken_);
    std::vector<Value> actual;
    Shape wanted;
    for (const ValueInfo& input : general_.graph.inputs) {
      if (!shapes.contains(input.name)) continue;
      Shape shape = shapes.at(input.name);
      Value extents = builder.node("Shape", {{.name = input.name}}, {std::ssize(shape)});
      if (!input.type.dimensions) {
        // The rank may be any. With -1 appended to both, a fixed number of entries tells it too.
        shape.push_back(-1);
        const Value padded =
            builder.concat({extents, builder.constant(Array::list(Shape(shape.size(), -1)))}, 0);
        Shape firsts(shape.size());
        std::ranges::iota(firsts, 0);
        extents = builder.gather(padded, 0, firsts);
      }
      actual.push_back(extents);
      wanted = chain(std::move(wanted), shape);
    }
    const Shape length{std::ssize(wanted)};
    const auto cast = [&](const Value& x, ElementType to) {
      return builder.node("Cast", {x}, x.shape, {{"to", int64_t{std::to_underlying(to)}}});
    };
    const Value equal = builder.node(
        "Equal", {builder.concat(actual, 0), builder.constant(Array::list(wanted))}, length);
    builder.publish(
        cast(builder.node("ReduceMin", {cast(equal, ElementType::Float)}, {1}), ElementType::Bool),
        name);
    Fragment fragment = std::move(builder).finish();
    for (StoredTensor& tensor : fragment.initializers) result_.add_initializer(std::move(tensor));
    result_.graph.nodes = std::move(fragment.nodes);
    return name;
  }

  const Model& general_;
  NameSet taken_;
  Model result_;
  NameSet outer_names_;
};

}  // namespace

Model with_input_shapes(Model model, const InputShapes& shapes) {
  if (shapes.empty()) return model;
  for (ValueInfo& input : model.graph.inputs) {
    if (shapes.contains(input.name)) {
      input.type = TensorType::of(input.type.element, shapes.at(input.name));
    }
  }
  infer_output_shapes(model);
  return model;
}

Model guarded(const Model& general, const Model& tuned, const InputShapes& shapes,
              SharedWeights placement) {
  Model model = Guard(general, tuned, placement).finish(tuned, shapes);
  if (placement == SharedWeights::Outside) store_weights_once(model);
  return model;
}

}  // namespace tensormend::onnx_io
