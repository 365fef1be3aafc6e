#pragma once

#include "onnx_io/lower.h"

namespace tensormend::onnx_io {

/// An Einsum node's equation, over its inputs' extents. The result's coordinates are the first
/// variables, and the summed ones follow.
struct Einsum {
  /// Throws IrError if the equation does not suit the inputs.
  static Einsum of(const Site& site);

  Extents result;
  Extents summed;
  std::vector<Indices> positions;  ///< For each input.
};

}  // namespace tensormend::onnx_io
