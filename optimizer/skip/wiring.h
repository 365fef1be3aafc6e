#pragma once

#include "onnx_io/dataflow.h"

namespace tensormend {

/// Who gives and who reads each value of a graph, which must outlive this. A Shape node reads no
/// element, so it counts as no reader.
class Wiring {
 public:
  explicit Wiring(const onnx_io::Graph& graph);

  /// A node without a type, if there is none.
  [[nodiscard]] const onnx_io::Node& producer(const std::string& value) const;
  [[nodiscard]] std::span<const onnx_io::Node* const> readers(const std::string& value) const;
  /// A node without a type, unless it is one, and the value is no output of the graph.
  [[nodiscard]] const onnx_io::Node& only_reader(const std::string& value) const;
  [[nodiscard]] bool is_output(const std::string& value) const { return outputs_.contains(value); }
  /// Whether its elements depend on a convolution or a matrix product, as those of a mask do not.
  [[nodiscard]] bool follows_product(const std::string& value) const {
    return after_products_.contains(value);
  }

 private:
  onnx_io::Node none_;
  std::unordered_map<std::string, const onnx_io::Node*> producers_;
  std::unordered_map<std::string, std::vector<const onnx_io::Node*>> readers_;
  onnx_io::NameSet outputs_;
  onnx_io::NameSet after_products_;
};

/// For each node, whether it is one of `nodes` or gives a value on which one of those depends.
std::vector<bool> with_ancestors(const onnx_io::Graph& graph, std::vector<bool> nodes);

}  // namespace tensormend
