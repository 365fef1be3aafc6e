#include "onnx_io/types.h"

#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/proto.h"
#include "onnx_io/randomness.h"
#include "onnx_io/shape_trust.h"

namespace tensormend::onnx_io {
namespace {

/// ONNX would apply the newest rule that it has for a name to a node of any later version.
bool has_shape_rule(const Node& node) {
  return node.standard() ? node.understood()
                         : onnx::OpSchemaRegistry::Schema(node.op_type, node.domain) != nullptr;
}

void forget_declared_shapes(Graph& graph) {
  graph.value_infos.clear();
  for (ValueInfo& output : graph.outputs) output.type.dimensions.reset();
  for (Node& node : graph.nodes) {
    if (has_disputed_shape(node) || (node.standard() && !has_shape_rule(node))) {
      node.op_type = "Disputed";
    }
    for_each_subgraph(node, forget_declared_shapes);
  }
}

/// The declared types of what operators without a shape rule compute.
std::vector<ValueInfo> declared_after_unknown(const Model& model) {
  const auto is_static = [](const ValueInfo& input) { return input.type.shape().has_value(); };
  if (!std::ranges::all_of(model.required_inputs(), is_static)) return {};
  NameSet unknown;
  for (const Node& node : model.graph.nodes) {
    if (!has_shape_rule(node)) unknown.insert(node.outputs.begin(), node.outputs.end());
  }
  std::vector<ValueInfo> declared = model.graph.value_infos;
  std::erase_if(declared, [&](const ValueInfo& info) { return !unknown.contains(info.name); });
  return declared;
}

/// The model with inputs in place of weights, and of initializers that a caller may override.
Model skeleton_of(Model model, Rules rules) {
  std::vector<ValueInfo> believed = declared_after_unknown(model);
  Graph& graph = model.graph;
  forget_declared_shapes(graph);
  graph.value_infos = std::move(believed);
  for (Node& node : graph.nodes) {
    if (rules == Rules::Trusted && !has_trusted_shape(node, graph.initializers)) {
      node.op_type = "Disputed";
    }
  }
  graph.outputs.clear();
  // The bodies of functions are of that opset too.
  if (model.opset() > kLastOpset) graph.nodes.clear();
  NameSet inputs;
  for (ValueInfo& input : graph.inputs) {
    inputs.insert(input.name);
    if (!input.type.dimensions) continue;
    for (Dimension& dimension : *input.type.dimensions) {
      if (dimension.extent < 0) dimension.extent = -2;  // some exporters write -1 as a number
    }
  }
  std::erase_if(graph.initializers, [&](const StoredTensor& tensor) {
    const bool large = tensor.array.bytes.size() > kMaxShapeBytes;
    if (inputs.contains(tensor.name)) return large || !model.lists_initializers();
    if (large) {
      graph.inputs.push_back(
          {.name = tensor.name, .type = TensorType::of(tensor.array.type, tensor.array.shape)});
    }
    return large;
  });
  return model;
}

onnx::ModelProto with_inferred_types(const Model& skeleton) {
  onnx::ModelProto proto =
      to_proto(skeleton, [](const StoredTensor& tensor, onnx::TensorProto& out) {
        if (tensor.array.bytes.size() <= kMaxShapeBytes) write_inline(tensor, out);
      });
  try {
    onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::exception&) {
    // What was inferred up to a faulty node still holds, and the rest stays unknown.
    proto.mutable_graph()->clear_node();
  }
  return proto;
}

/// `inferred` is the graph's skeleton.
void copy_scan_shapes(const onnx::GraphProto& inferred, Graph& graph) {
  for (auto [theirs, node] : std::views::zip(inferred.node(), graph.nodes)) {
    for (auto [other, attribute] : std::views::zip(theirs.attribute(), node.attributes)) {
      auto* body = std::get_if<std::vector<Graph>>(&attribute.value);
      if (body == nullptr) continue;
      copy_scan_shapes(other.g(), body->front());
      if (!node.is("Loop")) continue;
      for (auto [found, own] : std::views::zip(other.g().output(), body->front().outputs) |
                                   std::views::drop(node.inputs.size() - 1)) {
        const TensorType type = from_proto(found.type());
        if (!type.dimensions) continue;
        auto dimensions =
            own.type.dimensions.value_or(std::vector<Dimension>(type.dimensions->size()));
        for (auto [declared, known] : std::views::zip(dimensions, *type.dimensions)) {
          if (declared.extent < 0 && known.extent >= 0) declared = known;
        }
        own.type = {type.element, dimensions};
      }
    }
  }
}

std::vector<ValueInfo> infer(Model skeleton) {
  for (Node& node : skeleton.graph.nodes) {
    // ONNX's shape rule takes another default than its specification.
    if (node.op_type == "STFT" && node.find<int64_t>("onesided") == nullptr)
      node.attributes.push_back({"onesided", int64_t{1}});
  }
  const onnx::ModelProto proto = with_inferred_types(skeleton);
  std::vector<ValueInfo> infos;
  for (const onnx::ValueInfoProto& info : proto.graph().value_info()) {
    infos.push_back(
        {.name = info.name(), .type = from_proto(info.type()), .rest = info.SerializeAsString()});
  }
  return infos;
}

}  // namespace

Types infer_types(const Model& model, Rules rules, const Types& observed) {
  Types types = observed;
  for (const ValueInfo& input : model.graph.inputs) types[input.name] = input.type;
  for (const StoredTensor& tensor : model.graph.initializers) {
    types.try_emplace(tensor.name, TensorType::of(tensor.array.type, tensor.array.shape));
  }
  Model skeleton = skeleton_of(model, rules);
  std::erase_if(skeleton.graph.value_infos,
                [&](const ValueInfo& declared) { return observed.contains(declared.name); });
  for (const auto& [name, type] : observed) skeleton.graph.value_infos.push_back({name, type});
  for (const ValueInfo& info : infer(skeleton)) {
    types.try_emplace(info.name, info.type);
  }
  return types;
}

void declare_scan_outputs(Model& model) {
  std::map<std::string, int> operators;
  count_operators(model.graph, operators);
  if (operators.contains("Loop"))
    copy_scan_shapes(with_inferred_types(skeleton_of(model, Rules::All)).graph(), model.graph);
}

void infer_output_shapes(Model& model) {
  const Types types = infer_types(model, Rules::Trusted);
  for (ValueInfo& output : model.graph.outputs) {
    if (const auto found = types.find(output.name); found != types.end() && found->second.shape()) {
      output.type.dimensions = found->second.dimensions;
    }
  }
}

bool is_pure(const Node& node) {
  bool nested = false;
  for_each_subgraph(node, [&](const Graph&) { nested = true; });
  return node.understood() && !nested && !is_random(node);
}

std::vector<ValueInfo> infer_outputs(const Model& model, const Node& node,
                                     std::vector<ValueInfo> reads,
                                     std::vector<StoredTensor> constants) {
  Model alone{
      .ir_version = std::max<int64_t>(model.ir_version, 4),
      .opsets = model.opsets,
      .graph = {.nodes = {node}, .initializers = std::move(constants), .inputs = std::move(reads)}};
  const bool trusted = has_trusted_shape(node, alone.graph.initializers);
  const std::vector<ValueInfo> inferred = infer(alone);
  std::vector<ValueInfo> outputs;
  for (const std::string& name : node.outputs) {
    const auto found = std::ranges::find(inferred, name, &ValueInfo::name);
    outputs.push_back(found == inferred.end() ? ValueInfo{.name = name} : *found);
    if (!trusted) outputs.back().type.dimensions.reset();
  }
  return outputs;
}

}  // namespace tensormend::onnx_io
