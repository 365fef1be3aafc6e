#include "onnx_io/branches.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "onnx_io/dataflow.h"

namespace tensormend::onnx_io {
namespace {

/// Before opset 9 a Constant has floats only, and the runtime folds the Cast.
std::vector<Node> constant_nodes(const Model& model, const StoredTensor& tensor) {
  const Array& array = tensor.array;
  if (model.opset() >= 9 || is_floating(array.type) || !array.numeric())
    return {{.op_type = "Constant", .outputs = {tensor.name}, .attributes = {{"value", tensor}}}};
  const StoredTensor wide{.name = "tensormend/as_double/" + tensor.name,
                          .array = Array::generate(ElementType::Double, array.shape,
                                                   [&](int64_t i) { return array.at(i); })};
  return {{.op_type = "Constant", .outputs = {wide.name}, .attributes = {{"value", wide}}},
          {"Cast", {wide.name}, {tensor.name}, {{"to", int64_t{std::to_underlying(array.type)}}}}};
}

/// Before IR version 4 a branch could have no initializers, since it has no inputs.
Graph as_branch_of(const Model& model, Graph graph) {
  if (!model.lists_initializers()) return graph;
  std::vector<Node> constants;
  for (const StoredTensor& tensor : std::exchange(graph.initializers, {}))
    constants.append_range(constant_nodes(model, tensor));
  graph.nodes = chain(std::move(constants), graph.nodes);
  return graph;
}

/// Copies of a tensor share their bytes, so the address tells them.
class WeightPool {
 public:
  explicit WeightPool(Model& model) : model_(model), taken_(names_in(model.graph)) {
    for_each_tensor(model.graph,
                    [&](const StoredTensor& t) { ++weights_[key_of(t.array)].copies; });
    for (const StoredTensor& t : model.graph.initializers) weights_[key_of(t.array)].name = t.name;
  }

  void collect_from(Graph& branch) {
    std::vector<Node> borrowed;
    const auto borrow = [&](const std::string& name, const Array& array) {
      Weight& weight = weights_[key_of(array)];
      if (weight.copies < 2 || array.bytes.size() <= kLeastSharedBytes) return false;
      if (weight.name.empty()) {
        weight.name = unused_name(taken_, fmt::format("shared/{}", taken_.size()));
        model_.add_initializer({.name = weight.name, .array = array});
      }
      const std::string shape = unused_name(taken_, fmt::format("shape/{}", taken_.size()));
      borrowed.append_range(
          constant_nodes(model_, {.name = shape, .array = Array::list(array.shape)}));
      borrowed.push_back({"Reshape", {weight.name, shape}, {name}});
      return true;
    };
    std::erase_if(branch.initializers,
                  [&](const StoredTensor& tensor) { return borrow(tensor.name, tensor.array); });
    std::erase_if(branch.nodes, [&](const Node& node) {
      const auto* tensor = node.is("Constant") ? node.find<StoredTensor>("value") : nullptr;
      return tensor != nullptr && borrow(node.outputs.front(), tensor->array);
    });
    branch.nodes = chain(std::move(borrowed), branch.nodes);
    collect_within(branch);
  }

  void collect_within(Graph& graph) {
    for (Node& node : graph.nodes) {
      if (node.is("If")) for_each_subgraph(node, [&](Graph& branch) { collect_from(branch); });
    }
  }

 private:
  using Key = std::tuple<const std::byte*, size_t, ElementType>;
  struct Weight {
    int copies = 0;
    std::string name;  ///< In the main graph, once it is there.
  };

  static Key key_of(const Array& array) {
    return {array.bytes.data(), array.bytes.size(), array.type};
  }

  Model& model_;
  NameSet taken_;
  std::map<Key, Weight> weights_;
};

}  // namespace

void rename(Graph& graph, const std::unordered_map<std::string, std::string>& names) {
  const auto apply = [&](std::string& name) {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, apply);
    std::ranges::for_each(node.outputs, apply);
    for_each_subgraph(node, [&](Graph& subgraph) { rename(subgraph, names); });
  }
  for (StoredTensor& tensor : graph.initializers) apply(tensor.name);
  for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_infos}) {
    for (ValueInfo& info : *infos) apply(info.name);
  }
}

Node choice_of(const Model& model, std::string condition, Graph then, Graph otherwise) {
  return {.op_type = "If",
          .inputs = {std::move(condition)},
          .attributes = {{"then_branch", std::vector{as_branch_of(model, std::move(then))}},
                         {"else_branch", std::vector{as_branch_of(model, std::move(otherwise))}}}};
}

void store_weights_once(Model& model) { WeightPool(model).collect_within(model.graph); }

}  // namespace tensormend::onnx_io
