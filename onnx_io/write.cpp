#include "onnx_io/write.h"

#include <algorithm>

#include "base/error.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

/// Smaller tensors stay in the message, where shape inference can read them.
constexpr size_t kLargeTensor = 1024;
/// Under protobuf's 2 GiB by enough for the graph.
constexpr size_t kMaxInlineBytes = 2'000'000'000;
/// Runtimes map external data, which wants whole pages.
constexpr size_t kPage = 4096;

/// The tag and length that start a field of bytes or a nested message.
std::string field_header(int number, size_t length) {
  constexpr size_t kLengthDelimited = 2;
  std::string header;
  for (size_t value : {static_cast<size_t>(number) << 3 | kLengthDelimited, length}) {
    for (; value >= 0x80; value >>= 7) header += static_cast<char>(value | 0x80);
    header += static_cast<char>(value);
  }
  return header;
}

bool is_initializer(const Model& model, const StoredTensor& tensor) {
  const std::vector<StoredTensor>& all = model.graph.initializers;
  return !std::less()(&tensor, all.data()) && std::less()(&tensor, all.data() + all.size());
}

std::span<const std::byte> bytes_to_append(const StoredTensor& tensor) {
  return tensor.in_rest ? std::span<const std::byte>() : tensor.array.bytes;
}

/// Fields may come in any order, so the initializers follow the rest of the graph, and their bytes
/// go from where they are to the file. Serialising them would need two more copies of the weights.
void write_with_inline_data(const Model& model, OutputFile& file) {
  onnx::ModelProto proto = to_proto(model, [&](const StoredTensor& tensor, onnx::TensorProto& out) {
    if (!is_initializer(model, tensor)) write_inline(tensor, out);
  });
  std::vector<std::string> heads;
  size_t graph_size = 0;
  for (const StoredTensor& tensor : model.graph.initializers) {
    const size_t size = bytes_to_append(tensor).size();
    std::string head =
        proto.graph().initializer(static_cast<int>(heads.size())).SerializeAsString();
    if (!tensor.in_rest) head += field_header(onnx::TensorProto::kRawDataFieldNumber, size);
    heads.push_back(field_header(onnx::GraphProto::kInitializerFieldNumber, head.size() + size) +
                    head);
    graph_size += heads.back().size() + size;
  }
  proto.mutable_graph()->clear_initializer();
  const std::string graph = proto.graph().SerializeAsString();
  proto.clear_graph();

  file.write(proto.SerializeAsString());
  file.write(field_header(onnx::ModelProto::kGraphFieldNumber, graph.size() + graph_size) + graph);
  for (size_t i = 0; i < heads.size(); ++i) {
    file.write(heads[i]);
    file.write(bytes_to_append(model.graph.initializers[i]));
  }
}

void write_with_external_data(const Model& model, OutputFile& file, OutputFile& data) {
  const std::string location = data.path().filename().string();
  const auto write_data = [&](const StoredTensor& tensor, onnx::TensorProto& proto) {
    const size_t size = tensor.array.bytes.size();
    if (size < kLargeTensor) return write_inline(tensor, proto);
    const size_t alignment = size >= 256 * kPage ? kPage : 64;
    data.write(std::string((alignment - data.size() % alignment) % alignment, '\0'));
    write_reference(proto, location, data.size(), size);
    data.write(tensor.array.bytes);
  };
  file.write(to_proto(model, write_data).SerializeAsString());
}

}  // namespace

std::filesystem::path data_path_for(const std::filesystem::path& model_path) {
  return model_path.string() + ".data";
}

size_t weight_bytes(const Model& model) {
  size_t bytes = 0;
  for_each_tensor(model.graph, [&](const StoredTensor& tensor) {
    bytes += bytes_to_append(tensor).size() + tensor.rest.size();
  });
  return bytes;
}

size_t file_bytes(const Model& model) {
  constexpr size_t kFraming = 8;  // a tag and two lengths, at most
  size_t data = 0;
  const auto count = [&](const StoredTensor& tensor, onnx::TensorProto& proto) {
    if (tensor.array.bytes.size() < kLargeTensor) return write_inline(tensor, proto);
    data += tensor.array.bytes.size() + kFraming;
  };
  const size_t structure = to_proto(model, count).ByteSizeLong();
  return structure + data;
}

size_t write_model(const Model& model, OutputFile& file, std::vector<OutputFile*> companions) {
  std::optional<OutputFile> data;
  if (model.files.size() <= 1 && weight_bytes(model) <= kMaxInlineBytes) {
    write_with_inline_data(model, file);
  } else {
    write_with_external_data(model, file, data.emplace(data_path_for(file.path())));
    if (data->size() > 0) companions.push_back(&*data);
  }
  companions.push_back(&file);
  OutputFile::commit_together(companions);
  return file.size() + (data ? data->size() : 0);
}

InMemoryModel serialize(const Model& given) {
  // A runtime drops the weights that nothing reads, and would then refuse their data.
  Model model = given;
  auto reads = count_reads(model.graph);
  for (const ValueInfo& input : model.graph.inputs)
    reads[input.name] += model.lists_initializers() ? 0 : 1;
  NameSet unread;
  std::erase_if(model.graph.initializers, [&](const StoredTensor& tensor) {
    return reads[tensor.name] == 0 && unread.insert(tensor.name).second;
  });
  std::erase_if(model.graph.inputs,
                [&](const ValueInfo& input) { return unread.contains(input.name); });

  InMemoryModel result;
  const auto write_data = [&](const StoredTensor& tensor, onnx::TensorProto& proto) {
    const size_t size = tensor.array.bytes.size();
    if (size < kLargeTensor || !tensor.array.numeric() || !is_initializer(model, tensor)) {
      return write_inline(tensor, proto);
    }
    write_reference(proto, "memory", 0, size);
    result.detached.push_back(tensor);
  };
  if (!to_proto(model, write_data).SerializeToString(&result.message)) {
    throw InputError("the model has over 2 GB of tensors that are not initializers");
  }
  return result;
}

}  // namespace tensormend::onnx_io
