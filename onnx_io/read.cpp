#include "onnx_io/read.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>

#include "base/error.h"
#include "base/mapped_file.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/limits.h"
#include "onnx_io/proto.h"

namespace tensormend::onnx_io {
namespace {

namespace fs = std::filesystem;

constexpr int kParserDepth = 2000;

onnx::ModelProto parse_model(const fs::path& path) {
  const MappedFile file = MappedFile::open(path);
  if (file.text().starts_with("PK\x03\x04")) {
    throw InputError("{} is a zip archive, such as a PyTorch checkpoint; export it to ONNX first",
                     path.string());
  }
  if (file.bytes.size() > std::numeric_limits<int>::max()) {
    throw InputError("{} is over 2 GB, which an ONNX file cannot be; use external data",
                     path.string());
  }
  onnx::ModelProto proto;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(file.bytes.data()),
                                                static_cast<int>(file.bytes.size()));
  // Far deeper than our own limit, so that a model past that one is told so.
  stream.SetRecursionLimit(kParserDepth);
  if (!proto.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !proto.has_graph() || proto.ir_version() < 1 || proto.opset_import().empty()) {
    throw InputError("cannot parse {}: it is truncated, or not an ONNX model", path.string());
  }
  return proto;
}

class ExternalData {
 public:
  explicit ExternalData(const fs::path& model) : model_(model), directory_(model.parent_path()) {}

  void read(const onnx::TensorProto& proto, Array& array) {
    std::map<std::string, std::string> fields;
    for (const auto& entry : proto.external_data()) fields[entry.key()] = entry.value();
    const MappedFile& file = open(fields["location"]);
    const auto number = [&](const std::string& key, size_t fallback) {
      if (!fields.contains(key)) return fallback;
      const std::string_view text = fields[key];
      const auto [end, error] = std::from_chars(text.begin(), text.end(), fallback);
      if (error != std::errc() || end != text.end()) {
        throw InputError("the external data of \"{}\" has the {} {}", proto.name(), key, text);
      }
      return fallback;
    };
    const size_t offset = number("offset", 0);
    const size_t room = file.bytes.size() - std::min(offset, file.bytes.size());
    const size_t length =
        number("length", array.numeric() ? array.size() * size_of(array.type) : room);
    if (offset > file.bytes.size() || length > room) {
      throw InputError("the external data file {} is truncated", fields["location"]);
    }
    array.bytes = file.bytes.subspan(offset, length);
    array.owner = file.owner;
  }

  void record_in(Model& model) const {
    for (const auto& [location, file] : files_) {
      model.files.push_back(directory_ / location);
      model.mappings.push_back(file);
    }
  }

 private:
  /// Throws InputError unless `location`, with its symbolic links resolved, is under the model's
  /// directory or under that of the model's link target. A download cache links both to one
  /// directory of blobs. Any other link would let a model archive read a local file.
  void require_contained(const fs::path& location) const {
    std::error_code error;
    const fs::path target = fs::canonical(directory_ / location, error);
    if (error) return;  // Opening the file reports the cause.
    for (const fs::path& directory :
         {fs::canonical(directory_ / ".", error), fs::canonical(model_, error).parent_path()}) {
      if (!directory.empty() && std::ranges::mismatch(directory, target).in1 == directory.end())
        return;
    }
    throw InputError(
        "the external data \"{}\" is a symbolic link to {}, outside the model's directory; replace "
        "the link with a copy of that file",
        location.string(), target.string());
  }

  const MappedFile& open(const std::string& location) {
    if (const auto known = files_.find(location); known != files_.end()) return known->second;
    const fs::path relative = fs::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      throw InputError("the external data \"{}\" lies outside the model's folder", location);
    }
    require_contained(relative);
    try {
      return files_[location] = MappedFile::open(directory_ / relative);
    } catch (const InputError& error) {
      throw InputError("it needs external data, but {}", error.what());
    }
  }

  fs::path model_;
  fs::path directory_;
  std::map<std::string, MappedFile> files_;
};

/// Checks what all later stages rely on: each value has one definition, ahead of its uses.
void order_and_validate(Graph& graph) {
  if (graph.outputs.empty()) throw InputError("its graph has no outputs");
  if (!sort_nodes(graph)) throw InputError("its graph has a cycle");
  NameSet defined(graph.sparse_initializers.begin(), graph.sparse_initializers.end());
  const auto define = [&](const std::string& name) {
    if (!name.empty() && !defined.insert(name).second) {
      throw InputError("the value \"{}\" is defined twice", name);
    }
  };
  const auto use = [&](const std::string& name) {
    if (!defined.contains(name)) throw InputError("the value \"{}\" is never defined", name);
  };
  for (const StoredTensor& tensor : graph.initializers) define(tensor.name);
  for (const ValueInfo& input : graph.inputs) defined.insert(input.name);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(reads_of(node), use);
    std::ranges::for_each(node.outputs, define);
  }
  for (const ValueInfo& output : graph.outputs) use(output.name);
}

}  // namespace

Model read_model(const fs::path& path) {
  onnx::ModelProto proto = parse_model(path);
  try {
    ExternalData external(path);
    Model model = from_proto(std::move(proto), [&](const onnx::TensorProto& tensor, Array& array) {
      external.read(tensor, array);
    });
    enforce_limits(model.graph);
    order_and_validate(model.graph);
    mark_opaque_nodes(model);
    model.files = {path};
    external.record_in(model);
    return model;
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace tensormend::onnx_io
