#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/array.h"
#include "base/mapped_file.h"
#include "onnx_io/exactness.h"

// An ONNX model as plain values. Each `rest` holds, still serialised, all fields of the message
// that the struct does not name, so that they are written back as they came. Copies share the
// weights.

namespace tensormend::onnx_io {

struct StoredTensor {
  std::string name;
  Array array;
  /// The data is written from `rest`, as strings and packed integers are. `array.bytes` has it too
  /// if the array is numeric.
  bool in_rest = false;
  std::string rest;
};

struct Graph;

struct Attribute {
  /// A vector of graphs has exactly one. Any other kind of value stays in `rest`.
  using Value = std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>,
                             StoredTensor, std::vector<Graph>>;
  std::string name;
  Value value;
  std::string rest;
};

struct Node {
  std::string op_type;
  std::vector<std::string> inputs;  ///< An empty name stands for an omitted optional one.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string name;
  std::string domain;
  std::string rest;
  /// Its meaning is unknown, or is not to be relied on, whatever its name. See `known_operators.h`.
  bool opaque = false;

  [[nodiscard]] bool standard() const { return domain.empty() || domain == "ai.onnx"; }
  [[nodiscard]] bool understood() const { return standard() && !opaque; }
  [[nodiscard]] bool is(std::string_view type) const { return op_type == type && understood(); }
  [[nodiscard]] bool has_input(size_t i) const { return i < inputs.size() && !inputs[i].empty(); }

  template <class T>
  [[nodiscard]] const T* find(std::string_view attribute) const {
    for (const Attribute& candidate : attributes) {
      if (candidate.name == attribute) return std::get_if<T>(&candidate.value);
    }
    return nullptr;
  }
  template <class T>
  [[nodiscard]] T get(std::string_view attribute, const T& fallback = {}) const {
    const T* value = find<T>(attribute);
    return value != nullptr ? *value : fallback;
  }
};

struct Dimension {
  int64_t extent = -1;  ///< Negative if unknown.
  std::string symbol;
  bool operator==(const Dimension&) const = default;
};

struct TensorType {
  ElementType element = ElementType::Undefined;  ///< Undefined for a sequence, map or optional.
  std::optional<std::vector<Dimension>> dimensions;

  static TensorType of(ElementType element, const Shape& shape);
  /// The shape, if all of it is known.
  [[nodiscard]] std::optional<Shape> shape() const;
  bool operator==(const TensorType&) const = default;
};

struct ValueInfo {
  std::string name;
  TensorType type;
  std::string rest;  ///< Has the type too, which `type` overrides where they differ.
};

struct Graph {
  std::vector<Node> nodes;  ///< In an order in which they can run.
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_infos;
  std::string name = "graph";
  std::vector<std::string> sparse_initializers;  ///< Names only. The tensors are in `rest`.
  std::string rest;
};

struct Opset {
  std::string domain;
  int64_t version = 0;
  std::string rest;
};

struct Model {
  int64_t ir_version = 0;
  std::vector<Opset> opsets;
  Graph graph;
  std::string rest;
  std::vector<std::filesystem::path> files;  ///< That it was read from, external data included.

  std::vector<MappedFile> mappings;    ///< Of the external data.
  bool is_body = false;                ///< It stands for a subgraph of another model. See bodies.h.
  Sensitivities output_sensitivities;  ///< Of a body: what the outer model relies on.

  /// Takes the external data out of this process's memory, until it is next read.
  void release_pages() const;
  /// The version of the standard operators, or zero.
  [[nodiscard]] int64_t opset() const;
  /// Until IR version 4, each initializer had to be listed as an input, and was constant even so.
  [[nodiscard]] bool lists_initializers() const { return ir_version < 4; }
  /// The inputs that a caller must give: those without an initializer.
  [[nodiscard]] std::vector<ValueInfo> required_inputs() const;
  /// Adds an initializer, and the entry among the inputs that an old IR version needs.
  void add_initializer(StoredTensor tensor);
};

/// An empty model for running a few nodes from one of the given opset, even if the runtime is too
/// old for that model: up to `kLastOpset`, the operators that Tensormend lowers have only gained
/// element types since the opset that it takes instead.
Model blank_model(int64_t opset);

}  // namespace tensormend::onnx_io
