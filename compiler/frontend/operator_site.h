#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "onnx_io/lower.h"

// What the lowerings of operators to stages work with.

namespace tensormend::native {

using Producers = std::unordered_map<std::string, size_t>;

/// A node whose inputs and outputs all have known extents. As in `onnx_io::Site`, what an operator
/// cannot have throws IrError, and ONNX Runtime then runs it.
struct OperatorSite {
  const onnx_io::Site& source;
  Graph& graph;
  std::vector<size_t> inputs;  ///< By place. An omitted one has no meaning.
  /// For operators that look beyond their own node.
  std::function<size_t(const std::string&)> value_of;
  const Producers& producers;
  bool any_type = false;  ///< Inputs may be integers and truths, and not only float32.
  bool narrow = false;    ///< They may be bytes, or floats of 16 bits.

  /// The value of an input that kernels can read.
  [[nodiscard]] size_t input(size_t i) const;
  [[nodiscard]] Extents extents_of(size_t i) const { return graph.values[input(i)].extents; }
  /// That input, or a size, broadcast to the first output's shape.
  [[nodiscard]] Expr element(size_t i) const;
  /// A first output whose elements are `result`.
  [[nodiscard]] std::vector<size_t> gives(Expr result) const {
    return {graph.compute(source.node.op_type, source.extents, std::move(result))};
  }
};

struct NativeOperator {
  std::string_view op_type;
  /// The values of the outputs. It may leave out the last ones, if they are optional.
  std::vector<size_t> (*lower)(const OperatorSite&);
  /// If it takes integers and truths too: the input whose type it computes in, or `kOutput`.
  std::optional<int> typed_by;
  /// It takes and gives narrow types too. Kernels compute those as float32, so each result must be
  /// a number that its type has.
  bool narrow = false;
  bool types_itself = false;  ///< Otherwise all its values get the type of its first output.

  static constexpr int kOutput = -1;
};

/// The tables of the files in this folder.
std::span<const NativeOperator> elementwise_operators();
std::span<const NativeOperator> indexing_operators();
std::span<const NativeOperator> quantized_operators();
std::span<const NativeOperator> reduction_operators();
std::span<const NativeOperator> window_operators();

inline bool is_integer(ElementType type) {
  return type == ElementType::Int64 || type == ElementType::Int32;
}
inline bool has_kernels(ElementType type) {
  return type == ElementType::Float || type == ElementType::Bool || is_integer(type);
}

inline Expr operator+(const Expr& a, const Expr& b) { return call("Add", {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return call("Sub", {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return call("Mul", {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return call("Div", {a, b}); }

}  // namespace tensormend::native
