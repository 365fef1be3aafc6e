#pragma once

#include <expected>
#include <span>

#include "mltp/tensor.h"

namespace tensormend {

/// Each way from an element of the result back to an input or a constant, with the index maps
/// composed. The result's coordinates are the first variables.
struct Paths {
  struct Path {
    const Input* variable;  ///< Null for a constant.
    Indices position;
    Mask given;   ///< Where the path counts.
    Mask bounds;  ///< Where the position lies within the input.
    /// False for a constant factor of something that varies, which has the same mask.
    bool bears_mask = true;
  };

  Extents extents;  ///< Of the result.
  std::vector<Path> all;
  Indices variables;  ///< By number. Each sum on each path has its own.
  std::set<Index> symbols;
  Indices definitions;  ///< The defined symbols, each after those that it needs.
};

/// Of programs with the same extents. The error is the extent of a sum, if one is dynamic or they
/// are too many.
std::expected<Paths, Index> paths_through(std::span<const Tensor> programs);

}  // namespace tensormend
