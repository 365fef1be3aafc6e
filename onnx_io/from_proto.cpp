#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

ElementType element_type(int32_t number) {
  return std::in_range<uint8_t>(number) ? static_cast<ElementType>(number) : ElementType::Undefined;
}

/// The low `width` bytes of each number.
template <class Numbers>
std::string packed(const Numbers& numbers, size_t width) {
  std::string bytes(numbers.size() * width, '\0');
  char* next = bytes.data();
  for (const auto number : numbers) {
    std::memcpy(next, &number, width);
    next += width;
  }
  return bytes;
}

/// Moves the data of a numeric tensor out of whichever field has it.
std::string take_data(onnx::TensorProto& proto, ElementType type) {
  const auto take = [&](auto* numbers) {
    std::string bytes = packed(*numbers, size_of(type));
    std::remove_pointer_t<decltype(numbers)>().Swap(numbers);
    return bytes;
  };
  if (proto.has_raw_data()) {
    std::string bytes = std::move(*proto.mutable_raw_data());
    proto.clear_raw_data();
    return bytes;
  }
  switch (type) {
    case ElementType::Float:
      return take(proto.mutable_float_data());
    case ElementType::Double:
      return take(proto.mutable_double_data());
    case ElementType::Int64:
      return take(proto.mutable_int64_data());
    case ElementType::Uint32:
    case ElementType::Uint64:
      return take(proto.mutable_uint64_data());
    default:
      return take(proto.mutable_int32_data());
  }
}

StoredTensor read(onnx::TensorProto& proto, const ExternalReader& read_external) {
  StoredTensor tensor{.name = proto.name(),
                      .array = {.type = element_type(proto.data_type()),
                                .shape = {proto.dims().begin(), proto.dims().end()}}};
  Array& array = tensor.array;
  double count = 1;
  for (const int64_t extent : array.shape) {
    count *= static_cast<double>(std::max<int64_t>(extent, 1));
  }
  if (count > 1e18 || std::ranges::any_of(array.shape, [](int64_t extent) { return extent < 0; })) {
    throw InputError("tensor \"{}\" has the impossible shape {}", tensor.name, array.shape);
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    read_external(proto, array);
  } else if (array.numeric() || proto.has_raw_data()) {
    // Packed integers can be smaller than raw ones, and the file must not grow.
    const bool packed_integers =
        proto.int32_data_size() + proto.int64_data_size() > 0 && !proto.has_raw_data();
    tensor.in_rest = packed_integers;
    onnx::TensorProto copy = packed_integers ? proto : onnx::TensorProto();
    array = Array::adopt(array.type, array.shape,
                         take_data(packed_integers ? copy : proto, array.type));
  } else {
    tensor.in_rest = true;
  }
  if (array.numeric() && array.bytes.size() != array.size() * size_of(array.type)) {
    throw InputError("tensor \"{}\" has {} bytes, which is wrong for {} of shape {}", tensor.name,
                     array.bytes.size(), array.type, array.shape);
  }
  proto.clear_name();
  proto.clear_dims();
  proto.clear_data_type();
  proto.clear_external_data();
  proto.clear_data_location();
  tensor.rest = proto.SerializeAsString();
  return tensor;
}

ValueInfo read(onnx::ValueInfoProto& proto, const ExternalReader& /*read_external*/) {
  return {
      .name = proto.name(), .type = from_proto(proto.type()), .rest = proto.SerializeAsString()};
}

Graph read(onnx::GraphProto& proto, const ExternalReader& read_external);
Node read(onnx::NodeProto& proto, const ExternalReader& read_external);

/// Frees a tensor that stays serialised from the folder that it came from.
void bring_inline(onnx::TensorProto& proto, const ExternalReader& read_external) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
  Array array{.type = element_type(proto.data_type()),
              .shape = {proto.dims().begin(), proto.dims().end()}};
  read_external(proto, array);
  proto.set_raw_data(array.bytes.data(), array.bytes.size());
  proto.clear_external_data();
  proto.clear_data_location();
}

void bring_inline(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                  const ExternalReader& read_external) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) bring_inline(*attribute.mutable_t(), read_external);
      if (!attribute.has_g()) continue;
      bring_inline(*attribute.mutable_g()->mutable_node(), read_external);
      for (onnx::TensorProto& tensor : *attribute.mutable_g()->mutable_initializer()) {
        bring_inline(tensor, read_external);
      }
    }
  }
}

Attribute::Value take_value(onnx::AttributeProto& proto, const ExternalReader& read_external) {
  if (proto.has_ref_attr_name()) return {};  // a function's parameter, which has no value yet
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return Shape(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::TENSOR:
      return read(*proto.mutable_t(), read_external);
    case onnx::AttributeProto::GRAPH:
      return std::vector{read(*proto.mutable_g(), read_external)};
    default:
      for (auto& tensor : *proto.mutable_tensors()) bring_inline(tensor, read_external);
      return {};
  }
}

Attribute read(onnx::AttributeProto& proto, const ExternalReader& read_external) {
  Attribute attribute{.name = proto.name(), .value = take_value(proto, read_external)};
  if (!std::holds_alternative<std::monostate>(attribute.value)) {
    proto.clear_type();
    proto.clear_i();
    proto.clear_f();
    proto.clear_s();
    proto.clear_ints();
    proto.clear_floats();
    proto.clear_t();
    proto.clear_g();
  }
  proto.clear_name();
  attribute.rest = proto.SerializeAsString();
  return attribute;
}

template <class Message>
auto take_all(google::protobuf::RepeatedPtrField<Message>* messages,
              const ExternalReader& read_external) {
  std::vector<decltype(read(messages->at(0), read_external))> values;
  values.reserve(messages->size());
  for (Message& message : *messages) values.push_back(read(message, read_external));
  messages->Clear();
  return values;
}

Node read(onnx::NodeProto& proto, const ExternalReader& read_external) {
  Node node{.op_type = proto.op_type(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .attributes = take_all(proto.mutable_attribute(), read_external),
            .name = proto.name(),
            .domain = proto.domain()};
  proto.clear_op_type();
  proto.clear_input();
  proto.clear_output();
  if (!node.name.empty()) proto.clear_name();
  if (!node.domain.empty()) proto.clear_domain();
  node.rest = proto.SerializeAsString();
  return node;
}

Graph read(onnx::GraphProto& proto, const ExternalReader& read_external) {
  Graph graph{.nodes = take_all(proto.mutable_node(), read_external),
              .initializers = take_all(proto.mutable_initializer(), read_external),
              .inputs = take_all(proto.mutable_input(), read_external),
              .outputs = take_all(proto.mutable_output(), read_external),
              .value_infos = take_all(proto.mutable_value_info(), read_external),
              .name = proto.name()};
  for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
    bring_inline(*sparse.mutable_values(), read_external);
    bring_inline(*sparse.mutable_indices(), read_external);
    graph.sparse_initializers.push_back(sparse.values().name());
  }
  proto.clear_name();
  graph.rest = proto.SerializeAsString();
  return graph;
}

}  // namespace

TensorType from_proto(const onnx::TypeProto& proto) {
  if (!proto.has_tensor_type()) return {};
  TensorType type{.element = element_type(proto.tensor_type().elem_type())};
  if (!proto.tensor_type().has_shape()) return type;
  type.dimensions.emplace();
  for (const auto& dimension : proto.tensor_type().shape().dim()) {
    type.dimensions->push_back({.extent = dimension.has_dim_value() ? dimension.dim_value() : -1,
                                .symbol = dimension.dim_param()});
  }
  return type;
}

Model from_proto(onnx::ModelProto proto, const ExternalReader& read_external) {
  Model model{.ir_version = proto.ir_version(),
              .graph = read(*proto.mutable_graph(), read_external)};
  for (const auto& opset : proto.opset_import()) {
    model.opsets.push_back(
        {.domain = opset.domain(), .version = opset.version(), .rest = opset.SerializeAsString()});
  }
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    bring_inline(*function.mutable_node(), read_external);
  }
  proto.clear_ir_version();
  proto.clear_opset_import();
  proto.clear_graph();
  model.rest = proto.SerializeAsString();
  return model;
}

}  // namespace tensormend::onnx_io
