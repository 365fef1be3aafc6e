#include "onnx_io/parts.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "onnx_io/dataflow.h"
#include "onnx_io/function_bodies.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/proto.h"
#include "onnx_io/symbolic_import.h"

namespace tensormend::onnx_io {
namespace {

constexpr std::string_view kDomainPrefix = "tensormend.";
constexpr std::string_view kOriginal = "Original";
constexpr std::string_view kCheckpoint = "Checkpoint";

/// A node's level is the most times that a path to it leaves the chosen nodes. One that only
/// converts weights goes with its readers, so that they can pack those weights.
std::map<int, Part> by_level(const Graph& graph, const std::vector<bool>& chosen) {
  struct Origin {
    int level = 0;
    bool chosen = false;
  };
  const NameSet stored(std::from_range, each(graph.initializers, &StoredTensor::name));
  const auto converts_weights = [&](const Node& node) {
    return (node.op_type == "Cast" || node.op_type == "DequantizeLinear") &&
           std::ranges::all_of(node.inputs,
                               [&](const auto& name) { return stored.contains(name); });
  };
  std::unordered_map<std::string, Origin> origins;
  std::unordered_map<std::string, Origin> readers;  // the lowest level, and whether all are chosen
  std::vector<Origin> places;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const std::vector<std::string> reads = reads_of(graph.nodes[i]);
    Origin& own = places.emplace_back(0, chosen[i]);
    for (const std::string& name : reads)
      own.level =
          std::max(own.level, origins[name].level + (origins[name].chosen && !chosen[i] ? 1 : 0));
    for (const std::string& name : reads) {
      Origin& all = readers.try_emplace(name, own).first->second;
      all = {std::min(all.level, own.level), all.chosen && own.chosen};
    }
    if (converts_weights(graph.nodes[i])) continue;
    for (const std::string& name : graph.nodes[i].outputs) origins[name] = own;
  }
  std::map<int, Part> parts;
  for (auto [i, node, place] : std::views::zip(std::views::iota(0UZ), graph.nodes, places)) {
    if (place.chosen && converts_weights(node)) place = readers[node.outputs.front()];
    if (place.chosen) parts[place.level].nodes.push_back(i);
  }
  return parts;
}

void find_ports(Part& part, const Graph& graph, const std::unordered_map<std::string, int>& reads) {
  NameSet known;
  std::unordered_map<std::string, int> inner_reads;
  for (const size_t i : part.nodes) {
    for (const std::string& name : reads_of(graph.nodes[i])) {
      ++inner_reads[name];
      if (known.insert(name).second) part.inputs.push_back(name);
    }
    known.insert_range(graph.nodes[i].outputs);
  }
  for (const size_t i : part.nodes) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (reads.contains(name) && reads.at(name) > inner_reads[name]) part.outputs.push_back(name);
    }
  }
}

ValueInfo info_of(const Import& import, const std::string& name) {
  if (import.dynamic()) return {name, import.types.at(name)};
  return {name, TensorType::of(import.type_of(name), import.shape_of(name).value_or(Shape()))};
}

onnx::FunctionProto function_for(const Node& call, const Model& body) {
  onnx::ModelProto proto = to_proto(body, write_inline);
  onnx::FunctionProto function;
  function.set_name(call.op_type);
  function.set_domain(call.domain);
  function.mutable_input()->Assign(call.inputs.begin(), call.inputs.end());
  function.mutable_output()->Assign(call.outputs.begin(), call.outputs.end());
  function.mutable_node()->Swap(proto.mutable_graph()->mutable_node());
  function.mutable_opset_import()->Swap(proto.mutable_opset_import());
  return function;
}

/// Returns a function for `call` whose one output is the constant true.
onnx::FunctionProto define_as_true(const Node& call, const Opset& opset, NameSet& taken) {
  // Before opset 9 a Constant has floats.
  const std::string one = unused_name(taken, "one");
  const std::vector<Node> nodes{
      {"Constant", {}, {one}, {{"value", StoredTensor{.array = Array::of({}, {1})}}}},
      {"Cast", {one}, call.outputs, {{"to", int64_t{std::to_underlying(ElementType::Bool)}}}}};
  return function_for(call, {.opsets = {opset}, .graph = {nodes}});
}

/// Some tensor of a result's type, for the branch whose results nothing reads.
std::string placeholder(Graph& branch, const std::string& flag, const std::string& result,
                        const Import& import, NameSet& taken) {
  const auto add = [&](const char* op_type, std::vector<std::string> inputs,
                       std::vector<Attribute> attributes = {}) {
    const std::string name = unused_name(taken, fmt::format("unread/{}", taken.size()));
    branch.nodes.push_back({op_type, std::move(inputs), {name}, std::move(attributes)});
    return name;
  };
  const auto to = [](ElementType wanted) {
    return Attribute{"to", int64_t{std::to_underlying(wanted)}};
  };
  if (import.model.opset() >= 11) return add("Cast", {flag}, {to(import.type_of(result))});
  // Until then both branches must agree on each extent that can be inferred.
  const Extents extents = import.extents_of(result).value_or(Extents());
  const Array least = Array::generate(ElementType::Float, {std::ssize(extents)}, [&](int64_t axis) {
    return extents[axis].dynamic() ? 1 : static_cast<double>(extents[axis].typical());
  });
  const std::string one = add("Cast", {flag}, {to(ElementType::Float)});
  const std::string sizes = add("Constant", {}, {{"value", StoredTensor{.array = least}}});
  const std::string shape = add("Cast", {add("Mul", {one, sizes})}, {to(ElementType::Int64)});
  return add("Cast", {add("Expand", {one, shape})}, {to(import.type_of(result))});
}

/// The nodes before a dynamic part: one that asks whether its kernels take the shapes, and an If
/// that runs the original otherwise. `call` gets that one's results as further inputs. It is last,
/// so that it writes the outputs itself, which an If would copy.
std::vector<Node> let_decline(Node& call, size_t number, Model& body, const Import& import,
                              onnx::ModelProto& functions, NameSet& taken) {
  const auto like_the_call = [&](std::string op_type) {
    Node node = call;
    node.name = unused_name(taken, op_type);
    node.op_type = std::move(op_type);
    return node;
  };
  Node question = like_the_call(question_name(number));
  question.outputs = {unused_name(taken, "taken")};
  *functions.add_functions() = define_as_true(question, body.opsets[0], taken);

  Node original = like_the_call(fmt::format("{}{}", kOriginal, number));
  *functions.add_functions() = function_for(original, body);
  body.graph.nodes = {original};
  body.opsets.push_back({call.domain, 1});

  Node choice{.op_type = "If", .inputs = question.outputs, .name = unused_name(taken, "Taken")};
  Graph unread{.name = "kernels"};
  Graph declined{.name = "original"};
  for (std::string& result : original.outputs) {
    const TensorType type{import.type_of(result)};
    unread.outputs.push_back({placeholder(unread, choice.inputs[0], result, import, taken), type});
    result = declined.outputs.emplace_back(unused_name(taken, "original"), type).name;
    call.inputs.push_back(choice.outputs.emplace_back(unused_name(taken, "declined")));
  }
  declined.nodes = {original};
  choice.attributes = {{"then_branch", std::vector{unread}},
                       {"else_branch", std::vector{declined}}};
  return {question, choice};
}

/// Undoes that, but for the functions: each such part becomes the call in its If's second branch.
/// The checkpoint is dropped too.
void drop_choices(Graph& graph) {
  NameSet flags;
  std::unordered_map<std::string, Node> originals;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (is_choice_of_a_part(node)) {
      flags.insert_range(node.inputs);
      originals[node.outputs.back()] =
          node.find<std::vector<Graph>>("else_branch")->front().nodes.front();
    } else if (is_part(node) && !node.inputs.empty() && originals.contains(node.inputs.back())) {
      graph.nodes.emplace_back(originals.at(node.inputs.back())).outputs = node.outputs;
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return is_part(node) && (node.op_type.starts_with(kCheckpoint) ||
                             (!node.outputs.empty() && flags.contains(node.outputs.back())));
  });
}

/// In subgraphs too. `called` gets the domains of the nodes that stay.
void inline_parts(Graph& graph, const onnx::ModelProto& rest, NameSet& called) {
  drop_choices(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto function = std::ranges::find_if(rest.functions(), [&](const onnx::FunctionProto& f) {
      return is_part(node) && f.domain() == node.domain && f.name() == node.op_type &&
             std::ranges::equal(f.input(), node.inputs) &&
             std::ranges::equal(f.output(), node.outputs);
    });
    if (function == rest.functions().end()) {
      called.insert(node.domain);
      for_each_subgraph(node, [&](Graph& body) { inline_parts(body, rest, called); });
      graph.nodes.push_back(std::move(node));
      continue;
    }
    onnx::ModelProto body;
    *body.mutable_graph()->mutable_node() = function->node();
    graph.nodes.append_range(from_proto(std::move(body), nullptr).graph.nodes);
  }
}

}  // namespace

std::vector<Part> parts_of(const Graph& graph, const std::vector<bool>& chosen) {
  const auto reads = count_reads(graph);
  std::vector<Part> parts;
  for (Part& part : std::views::values(by_level(graph, chosen))) {
    find_ports(part, graph, reads);
    if (!part.outputs.empty()) parts.push_back(std::move(part));
  }
  return parts;
}

Import import_of(const Import& whole, const Part& part) {
  Import own{{kFirstIrVersionWithFunctions, whole.model.opsets}, whole.types, whole.constants};
  own.exactness = whole.exactness;
  own.filter_norms = whole.filter_norms;
  Graph& graph = own.model.graph;
  for (const size_t i : part.nodes) {
    graph.nodes.push_back(whole.model.graph.nodes[i]);
    if (!whole.dynamic()) own.lowerings.push_back(whole.lowerings[i]);
  }
  for (const std::string& name : part.inputs) {
    if (whole.constants.contains(name)) {
      graph.initializers.push_back({.name = name, .array = whole.constants.at(name).array});
    } else {
      graph.inputs.push_back(info_of(whole, name));
    }
  }
  for (const std::string& name : part.outputs) graph.outputs.push_back(info_of(whole, name));
  find_widened_weights(own);
  if (whole.dynamic()) {
    own.sightings = whole.sightings;
    lower_with_symbols(own, {std::from_range, std::views::keys(whole.sizes)});
  }
  return own;
}

std::string part_name(size_t i) { return fmt::format("Part{}", i); }

std::string question_name(size_t i) { return fmt::format("Takes{}", i); }

std::string get_checkpoint_name(size_t i) { return fmt::format("{}{}", kCheckpoint, i); }

std::string part_domain(const Digest& digest) {
  return fmt::format("{}{}", kDomainPrefix, digest.hex());
}

bool is_part(const Node& node) { return node.domain.starts_with(kDomainPrefix); }

bool is_choice_of_a_part(const Node& node) {
  const auto* declined = node.find<std::vector<Graph>>("else_branch");
  return declined != nullptr && declined->front().nodes.size() == 1 &&
         is_part(declined->front().nodes.front());
}

Model with_parts_outlined(const Import& import, std::span<const Part> parts,
                          const std::string& domain) {
  Model model = import.model;
  allow_functions(model);
  model.opsets.push_back({domain, 1});
  Graph& graph = model.graph;
  onnx::ModelProto rest = rest_of(model);
  NameSet taken = names_in(graph);
  NameSet defined;
  std::vector<std::optional<Node>> nodes(std::from_range, graph.nodes);
  std::vector<Node> choices;
  for (const auto& [number, part] : std::views::enumerate(parts)) {
    Model body{.opsets = {{.version = model.opset()}}};
    for (const size_t i : part.nodes) {
      const Node& node = body.graph.nodes.emplace_back(graph.nodes[i]);
      if (!node.standard() && !std::ranges::contains(body.opsets, node.domain, &Opset::domain))
        body.opsets.push_back({node.domain, 1});
      defined.insert_range(graph.nodes[i].outputs);
      nodes[i].reset();
    }
    Node call{.op_type = part_name(number),
              .inputs = part.inputs,
              .outputs = part.outputs,
              .name = unused_name(taken, part_name(number)),
              .domain = domain};
    if (import.dynamic())
      choices.append_range(let_decline(call, number, body, import, rest, taken));
    *rest.add_functions() = function_for(call, body);
    nodes[part.nodes.back()] = call;
    // Any later node serves as a checkpoint, and only the last part may have none.
    if (number + 1 < std::ssize(parts) || model.is_body) continue;
    const Node& checkpoint =
        choices.emplace_back(Node{.op_type = get_checkpoint_name(number),
                                  .inputs = {part.outputs.front()},
                                  .outputs = {unused_name(taken, "not_terminated")},
                                  .name = unused_name(taken, get_checkpoint_name(number)),
                                  .domain = domain});
    *rest.add_functions() = define_as_true(checkpoint, body.opsets[0], taken);
  }
  nodes.append_range(choices);
  model.rest = rest.SerializeAsString();
  graph.nodes.clear();
  for (std::optional<Node>& node : nodes) {
    if (node) graph.nodes.push_back(std::move(*node));
  }
  if (!sort_nodes(graph)) throw InternalError("a model's parts form a cycle");

  // A runtime infers no shape through a custom operator, and needs them for its own fusions.
  std::erase_if(graph.value_infos,
                [&](const ValueInfo& info) { return defined.contains(info.name); });
  for (const std::string& name : std::views::join(std::views::transform(parts, &Part::outputs))) {
    if (!std::ranges::contains(graph.outputs, name, &ValueInfo::name))
      graph.value_infos.push_back(info_of(import, name));
  }
  return model;
}

Model with_parts_inlined(Model model) {
  const auto is_ours = [](const Opset& opset) { return opset.domain.starts_with(kDomainPrefix); };
  if (std::ranges::none_of(model.opsets, is_ours)) return model;
  onnx::ModelProto rest = rest_of(model);
  NameSet called;
  inline_parts(model.graph, rest, called);
  auto& functions = *rest.mutable_functions();
  const auto is_unused = [&](const std::string& domain) {
    return domain.starts_with(kDomainPrefix) && !called.contains(domain);
  };
  functions.erase(
      std::ranges::remove_if(functions, is_unused, &onnx::FunctionProto::domain).begin(),
      functions.end());
  model.rest = rest.SerializeAsString();
  std::erase_if(model.opsets, [&](const Opset& opset) { return is_unused(opset.domain); });
  mark_opaque_nodes(model);
  return model;
}

}  // namespace tensormend::onnx_io
