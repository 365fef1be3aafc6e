#include "onnx_io/function_bodies.h"

#include <onnx/inliner/inliner.h>

#include <algorithm>
#include <utility>

#include "onnx_io/dataflow.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/parts.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

constexpr int64_t kFirstOpsetWithIntegerConstants = 9;

/// Makes each node opaque that has an attribute by reference. False if one of those is a graph.
bool mark_references(Graph& graph) {
  bool closed = true;
  for (Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      onnx::AttributeProto proto;
      if (!proto.ParseFromString(attribute.rest) || !proto.has_ref_attr_name()) continue;
      node.opaque = true;
      closed = closed && proto.type() != onnx::AttributeProto::GRAPH;
    }
    for_each_subgraph(node, [&](Graph& inner) { closed = mark_references(inner) && closed; });
  }
  return closed;
}

Model body_of(const onnx::FunctionProto& function, int64_t ir_version) {
  onnx::ModelProto proto;
  proto.set_ir_version(ir_version);
  *proto.mutable_opset_import() = function.opset_import();
  onnx::GraphProto& graph = *proto.mutable_graph();
  *graph.mutable_node() = function.node();
  *graph.mutable_value_info() = function.value_info();
  Model body = from_proto(std::move(proto), nullptr);
  for (const std::string& name : function.input()) body.graph.inputs.push_back({.name = name});
  for (const std::string& name : function.output()) body.graph.outputs.push_back({.name = name});
  mark_opaque_nodes(body);
  return body;
}

void set_body(onnx::FunctionProto& function, Model body) {
  std::vector<Node> constants;
  for (StoredTensor& tensor : std::exchange(body.graph.initializers, {})) {
    const std::string name = std::exchange(tensor.name, "");
    constants.push_back({"Constant", {}, {name}, {{"value", tensor}}});
  }
  body.graph.nodes = chain(std::move(constants), body.graph.nodes);
  onnx::ModelProto proto = to_proto(body, write_inline);
  function.mutable_node()->Swap(proto.mutable_graph()->mutable_node());
  function.mutable_value_info()->Swap(proto.mutable_graph()->mutable_value_info());
}

/// ONNX's inliner ignores the defaults of a function's attributes, so each call gets them. False if
/// a call passes on an attribute that may be absent, in the place of one with a default.
bool spell_out_defaults(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                        const onnx::ModelProto& model, const onnx::FunctionProto& caller) {
  bool complete = true;
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g())
        complete &= spell_out_defaults(*attribute.mutable_g()->mutable_node(), model, caller);
    }
    for (const onnx::FunctionProto& callee : model.functions()) {
      if (callee.domain() != node.domain() || callee.name() != node.op_type() ||
          callee.overload() != node.overload())
        continue;
      for (const onnx::AttributeProto& fallback : callee.attribute_proto()) {
        const auto given =
            std::ranges::find(node.attribute(), fallback.name(), &onnx::AttributeProto::name);
        if (given == node.attribute().end()) {
          *node.add_attribute() = fallback;
        } else if (std::ranges::contains(caller.attribute(), given->ref_attr_name())) {
          complete = false;
        }
      }
    }
  }
  return complete;
}

}  // namespace

void allow_functions(Model& model) {
  // Up to version 3 an initializer is listed as an input. Later that would let it be overridden.
  if (model.lists_initializers()) model.graph.inputs = model.required_inputs();
  model.ir_version = std::max(model.ir_version, kFirstIrVersionWithFunctions);
}

int inline_functions(Model& model) {
  const int before = rest_of(model).functions_size();
  if (before == 0) return 0;
  // The inliner needs the weights' names, and not their data.
  Model bare = model;
  for (const StoredTensor& tensor : std::exchange(bare.graph.initializers, {}))
    bare.graph.inputs.push_back({.name = tensor.name});
  onnx::ModelProto proto = to_proto(bare, write_inline);
  if (!spell_out_defaults(*proto.mutable_graph()->mutable_node(), proto, {})) return 0;
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    if (!spell_out_defaults(*function.mutable_node(), proto, function)) return 0;
    for (const onnx::OperatorSetIdProto& opset : function.opset_import()) {
      if (!std::ranges::contains(proto.opset_import(), opset.domain(),
                                 &onnx::OperatorSetIdProto::domain))
        *proto.add_opset_import() = opset;
    }
  }
  onnx::inliner::InlineLocalFunctions(proto);
  const int gone = before - proto.functions_size();
  bare = from_proto(std::move(proto), nullptr);
  model.opsets = std::move(bare.opsets);
  model.rest = std::move(bare.rest);
  model.graph.nodes = std::move(bare.graph.nodes);
  mark_opaque_nodes(model);
  return gone;
}

void change_function_bodies(Model& model, const std::function<bool(Model&)>& change) {
  onnx::ModelProto rest = rest_of(model);
  bool changed = false;
  for (onnx::FunctionProto& function : *rest.mutable_functions()) {
    if (is_part({.domain = function.domain()})) continue;
    Model body = body_of(function, model.ir_version);
    if (body.opset() < kFirstOpsetWithIntegerConstants || !mark_references(body.graph) ||
        !change(body)) {
      continue;
    }
    set_body(function, std::move(body));
    changed = true;
  }
  if (changed) model.rest = rest.SerializeAsString();
}

}  // namespace tensormend::onnx_io
