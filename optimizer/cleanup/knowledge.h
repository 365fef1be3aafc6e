#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnx_io/model.h"

namespace tensormend {

/// What is known ahead of time about a graph's values, learnt node by node.
///
/// Each unknown extent gets a symbol of its own, and two extents are equal only if they come from
/// the same one. The model's own symbols are not believed, since exporters give one name to axes
/// that may differ.
class Knowledge {
 public:
  /// A scalar or list of integers, some of which are symbols.
  struct Extents {
    std::vector<onnx_io::Dimension> entries;
    bool scalar = false;
  };

  explicit Knowledge(const onnx_io::Model& model);

  /// Learns the types of a node's outputs, and their values if it is arithmetic on shapes.
  void learn(const onnx_io::Node& node);
  void set_value(const std::string& name, const Array& value);

  /// Null if unknown.
  [[nodiscard]] const Array* value(const std::string& name) const;
  [[nodiscard]] onnx_io::TensorType type(const std::string& name) const;
  [[nodiscard]] std::optional<Extents> extents(const std::string& name) const;

 private:
  void set_type(onnx_io::ValueInfo info);
  [[nodiscard]] std::optional<Extents> evaluate(const onnx_io::Node& node) const;
  [[nodiscard]] std::optional<Extents> select(const onnx_io::Node& node, const Extents& from) const;

  const onnx_io::Model& model_;
  std::unordered_map<std::string, onnx_io::ValueInfo> types_;
  std::unordered_map<std::string, Array> values_;
  std::unordered_map<std::string, Extents> extents_;
  int64_t symbols_ = 0;
};

}  // namespace tensormend
