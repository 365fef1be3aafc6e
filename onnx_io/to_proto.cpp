#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

void restore(const std::string& rest, google::protobuf::MessageLite& message) {
  if (!message.ParseFromString(rest)) throw InternalError("a message does not parse back");
}

void write(const Graph& graph, onnx::GraphProto& proto, const DataWriter& write_data);

void write(const StoredTensor& tensor, onnx::TensorProto& proto, const DataWriter& write_data) {
  restore(tensor.rest, proto);
  if (!tensor.name.empty()) proto.set_name(tensor.name);
  proto.set_data_type(std::to_underlying(tensor.array.type));
  proto.mutable_dims()->Assign(tensor.array.shape.begin(), tensor.array.shape.end());
  if (!tensor.in_rest) write_data(tensor, proto);
}

void write(const Attribute& attribute, onnx::AttributeProto& proto, const DataWriter& write_data) {
  using Proto = onnx::AttributeProto;
  restore(attribute.rest, proto);
  proto.set_name(attribute.name);
  const Overloaded set_value{
      [&](std::monostate) { return proto.type(); },
      [&](int64_t value) { return proto.set_i(value), Proto::INT; },
      [&](float value) { return proto.set_f(value), Proto::FLOAT; },
      [&](const std::string& value) { return proto.set_s(value), Proto::STRING; },
      [&](const Shape& values) {
        proto.mutable_ints()->Assign(values.begin(), values.end());
        return Proto::INTS;
      },
      [&](const std::vector<float>& values) {
        proto.mutable_floats()->Assign(values.begin(), values.end());
        return Proto::FLOATS;
      },
      [&](const StoredTensor& tensor) {
        write(tensor, *proto.mutable_t(), write_data);
        return Proto::TENSOR;
      },
      [&](const std::vector<Graph>& graphs) {
        write(graphs.front(), *proto.mutable_g(), write_data);
        return Proto::GRAPH;
      }};
  if (const auto type = std::visit(set_value, attribute.value); type != Proto::UNDEFINED) {
    proto.set_type(type);
  }
}

void write(const Node& node, onnx::NodeProto& proto, const DataWriter& write_data) {
  restore(node.rest, proto);
  proto.set_op_type(node.op_type);
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  if (!node.name.empty()) proto.set_name(node.name);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  for (const Attribute& attribute : node.attributes) {
    write(attribute, *proto.add_attribute(), write_data);
  }
}

void write(const Graph& graph, onnx::GraphProto& proto, const DataWriter& write_data) {
  restore(graph.rest, proto);
  if (!graph.name.empty()) proto.set_name(graph.name);
  for (const Node& node : graph.nodes) write(node, *proto.add_node(), write_data);
  for (const StoredTensor& tensor : graph.initializers) {
    write(tensor, *proto.add_initializer(), write_data);
  }
  for (const ValueInfo& info : graph.inputs) *proto.add_input() = to_proto(info);
  for (const ValueInfo& info : graph.outputs) *proto.add_output() = to_proto(info);
  for (const ValueInfo& info : graph.value_infos) *proto.add_value_info() = to_proto(info);
}

}  // namespace

void write_inline(const StoredTensor& tensor, onnx::TensorProto& proto) {
  proto.set_raw_data(tensor.array.bytes.data(), tensor.array.bytes.size());
}

void write_reference(onnx::TensorProto& proto, const std::string& location, size_t offset,
                     size_t length) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  const auto set = [&](const char* key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  set("location", location);
  set("offset", fmt::to_string(offset));
  set("length", fmt::to_string(length));
}

onnx::ModelProto rest_of(const Model& model) {
  onnx::ModelProto rest;
  if (!rest.ParseFromString(model.rest)) throw InternalError("a model does not parse back");
  return rest;
}

onnx::ValueInfoProto to_proto(const ValueInfo& info) {
  onnx::ValueInfoProto proto;
  restore(info.rest, proto);
  proto.set_name(info.name);
  if (from_proto(proto.type()) == info.type) return proto;
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(std::to_underlying(info.type.element));
  type.clear_shape();
  if (!info.type.dimensions) return proto;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const auto& [extent, symbol] : *info.type.dimensions) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (extent >= 0) dimension.set_dim_value(extent);
    if (extent < 0 && !symbol.empty()) dimension.set_dim_param(symbol);
  }
  return proto;
}

onnx::ModelProto to_proto(const Model& model, const DataWriter& write_data) {
  onnx::ModelProto proto;
  restore(model.rest, proto);
  proto.set_ir_version(model.ir_version);
  for (const auto& [domain, version, rest] : model.opsets) {
    onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
    restore(rest, opset);
    if (!domain.empty()) opset.set_domain(domain);
    opset.set_version(version);
  }
  write(model.graph, *proto.mutable_graph(), write_data);
  return proto;
}

}  // namespace tensormend::onnx_io
