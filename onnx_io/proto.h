#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

#include "onnx_io/model.h"

// Between protobuf's messages and plain values. Only onnx_io's own sources include this.

namespace tensormend::onnx_io {

/// Returns the bytes of a tensor with external data. The array has its type and shape already.
using ExternalReader = std::function<void(const onnx::TensorProto&, Array&)>;

/// Empties the message as it goes, so that no weight is ever held twice. Throws InputError.
Model from_proto(onnx::ModelProto proto, const ExternalReader& read_external);
TensorType from_proto(const onnx::TypeProto& proto);

/// Puts a tensor's bytes, or a reference to them, into its otherwise complete message.
using DataWriter = std::function<void(const StoredTensor&, onnx::TensorProto&)>;

void write_inline(const StoredTensor& tensor, onnx::TensorProto& proto);
void write_reference(onnx::TensorProto& proto, const std::string& location, size_t offset,
                     size_t length);

onnx::ModelProto to_proto(const Model& model, const DataWriter& write_data);
/// All that a `Model` does not name, such as its functions.
onnx::ModelProto rest_of(const Model& model);
onnx::ValueInfoProto to_proto(const ValueInfo& info);

}  // namespace tensormend::onnx_io
