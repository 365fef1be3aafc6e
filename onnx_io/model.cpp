#include "onnx_io/model.h"

#include <algorithm>
#include <unordered_set>

namespace tensormend::onnx_io {

TensorType TensorType::of(ElementType element, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const int64_t extent : shape) dimensions.push_back({.extent = extent});
  return {.element = element, .dimensions = std::move(dimensions)};
}

std::optional<Shape> TensorType::shape() const {
  if (!dimensions) return std::nullopt;
  Shape extents;
  for (const Dimension& dimension : *dimensions) {
    if (dimension.extent < 0) return std::nullopt;
    extents.push_back(dimension.extent);
  }
  return extents;
}

void Model::release_pages() const {
  for (const MappedFile& file : mappings) file.release_pages();
}

int64_t Model::opset() const {
  for (const auto& [domain, version, unnamed] : opsets) {
    if (domain.empty() || domain == "ai.onnx") return version;
  }
  return 0;
}

std::vector<ValueInfo> Model::required_inputs() const {
  std::unordered_set<std::string_view> given(graph.sparse_initializers.begin(),
                                             graph.sparse_initializers.end());
  for (const StoredTensor& tensor : graph.initializers) given.insert(tensor.name);
  std::vector<ValueInfo> required;
  for (const ValueInfo& input : graph.inputs) {
    if (!given.contains(input.name)) required.push_back(input);
  }
  return required;
}

void Model::add_initializer(StoredTensor tensor) {
  if (lists_initializers()) {
    graph.inputs.push_back(
        {.name = tensor.name, .type = TensorType::of(tensor.array.type, tensor.array.shape)});
  }
  graph.initializers.push_back(std::move(tensor));
}

Model blank_model(int64_t opset) {
  constexpr int64_t kIrVersion = 8;
  constexpr int64_t kNewestOpset = 22;
  return {.ir_version = kIrVersion, .opsets = {{.version = std::min(opset, kNewestOpset)}}};
}

}  // namespace tensormend::onnx_io
