#pragma once

#include <map>

#include "mltp/mask.h"
#include "onnx_io/builder.h"

namespace tensormend::onnx_io {

/// For each free symbol, a value of the model and its axis that has it.
using SymbolSources = std::map<Index, std::pair<std::string, int64_t>>;

/// Writes indices as ONNX's arithmetic on int64, which needs opset 11.
class SizeBuilder {
 public:
  static constexpr int64_t kFirstOpset = 11;

  /// Until a guard has tested them, the sources may have any rank.
  enum class Ranks : uint8_t { Known, Untested };

  SizeBuilder(Builder& builder, const SymbolSources& sources, Ranks ranks = Ranks::Known)
      : builder_(builder), sources_(sources), ranks_(ranks) {}

  /// An axis's extent, as a list of one. It is 0 if an untested value lacks that axis.
  Value extent_of(const std::string& name, int64_t axis);
  /// Of indices without variables.
  Value list(const Indices& sizes);
  /// An index at each position of `shape`. The table has an extent of 1 where it does not vary.
  Value table(const Index& index, const Extents& shape);
  /// The same, with `otherwise` where the mask fails.
  Value table(const Index& index, const Extents& shape, const Mask& where, const Index& otherwise);
  /// It has the typical shape, and the given one at run time.
  Value reshaped(const Value& x, const Extents& shape);
  /// One extent may be -1. The result's shape is not tracked.
  Value reshaped_freely(const Value& x, const Indices& shape) {
    return apply("Reshape", {x, list(shape)});
  }

 private:
  Value apply(std::string_view op_type, const std::vector<Value>& inputs);
  Value number(int64_t value);
  Value of(const Index::Atom& atom, const Extents& shape);

  Builder& builder_;
  const SymbolSources& sources_;
  Ranks ranks_;
};

}  // namespace tensormend::onnx_io
