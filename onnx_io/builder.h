#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx_io/dataflow.h"
#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// A value that is being built. Reshapes wait until a node reads it, so that a run of them is one.
struct Value {
  std::string name;
  Shape stored;  ///< The shape that `name` has in the graph.
  Shape shape;   ///< The shape that it is wanted in.

  [[nodiscard]] Value reshaped(Shape wanted) const { return {name, stored, std::move(wanted)}; }
};

/// Nodes and initializers that are not yet part of a model.
struct Fragment {
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
};

/// Writes standard ONNX operators, each in the form that one opset asks for.
class Builder {
 public:
  /// New names avoid those in `taken`.
  Builder(int64_t opset, NameSet taken) : opset_(opset), taken_(std::move(taken)) {}

  [[nodiscard]] int64_t opset() const { return opset_; }

  /// `shape` is that of the result. Equal nodes are written once.
  Value node(std::string_view op_type, const std::vector<Value>& inputs, const Shape& shape,
             std::vector<Attribute> attributes = {});
  /// A node with outputs of its own names, which stays whether anything reads them or not.
  void add(Node node);
  /// Equal arrays are stored once.
  Value constant(const Array& array);

  Value transpose(const Value& x, const Shape& order);
  /// `counts[a]` elements of axis a, from `starts[a]` on. Steps other than 1 need opset 10.
  Value slice(const Value& x, const Shape& starts, const Shape& steps, const Shape& counts);
  Value pad_with_zeros(const Value& x, const Shape& before, const Shape& after);
  Value concat(const std::vector<Value>& parts, int64_t axis);
  /// `x`, of the shape [outer, rows, inner], with zeros for each entry `rows` of a table of its
  /// rows.
  /// It updates the table. If `x` is a Concat, the zeros join that, which saves a copy.
  Value with_zero_row(const Value& x, Shape& table);
  Value gather(const Value& x, int64_t axis, Shape indices);
  Value sum(const Value& x, const Shape& axes);
  /// It keeps the axes. The result's shape is not tracked.
  Value maximum(const Value& x, const Shape& axes);

  /// Makes `value` available as `name`, which no node of the finished model may define otherwise.
  void publish(const Value& value, const std::string& name);
  /// Drops the nodes that no published value needs.
  Fragment finish() &&;
  /// Appends that to a model.
  void add_to(Model& model) &&;

 private:
  std::string fresh_name(std::string_view stem);
  std::string materialize(const Value& value);

  int64_t opset_;
  NameSet taken_;
  int64_t counter_ = 0;
  Fragment fragment_;
  std::unordered_map<Digest, std::string> known_;  // constants and nodes
  std::unordered_map<std::string, std::pair<std::vector<Value>, int64_t>>
      concats_;  // parts and axis
  NameSet kept_;
  NameSet anonymous_;  // node outputs that `publish` may rename
  std::unordered_map<std::string, std::string> renamed_;
};

}  // namespace tensormend::onnx_io
