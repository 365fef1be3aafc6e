#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "onnx_io/model.h"

// Which of ONNX's operators Tensormend has been written for. A later version may give an old name
// a new meaning, with or without a new attribute, so a name alone says nothing.

namespace tensormend::onnx_io {

/// Before this, broadcasting followed other rules.
inline constexpr int64_t kFirstOpset = 7;
/// Any operator may have changed in a later one, those that the exporter writes too.
inline constexpr int64_t kLastOpset = 27;

enum class ShapeRule : uint8_t {
  Exact,  ///< ONNX's rule gives what runtimes give, but for the forms in `shape_trust.h`.
  Loose,  ///< It may give up or be wrong, so a run has the last word.
  None,   ///< A result is no plain tensor, or comes from a subgraph.
};

struct KnownOperator {
  static constexpr size_t kNoInput = std::numeric_limits<size_t>::max();

  std::string_view op_types;  ///< With spaces between.
  int64_t version = 0;        ///< They are understood in all their versions up to this one.
  ShapeRule rule = ShapeRule::Loose;
  /// With spaces between. `name=a|b` allows only those strings. "*" is any that the version has,
  /// for an operator that only ONNX Runtime computes.
  std::string_view attributes;
  /// The values of the inputs from this one on may decide the shapes of the results.
  size_t sized_from = kNoInput;
};

/// The table's row for a name, or null.
const KnownOperator* known_operator(std::string_view op_type);

/// Whether a node is a standard operator in a version, and with attributes, that the table lists,
/// and is well formed for that version.
bool is_understood(const Node& node, int64_t opset);

/// Makes all other nodes opaque, in subgraphs too. Reading, importing and cleaning up start with
/// it.
void mark_opaque_nodes(Model& model);

}  // namespace tensormend::onnx_io
