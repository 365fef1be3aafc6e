#pragma once

#include <vector>

#include "optimizer/selection/selection.h"

namespace tensormend {

/// Another choice for a group of like pieces, which is near enough that tuning may turn it round:
/// another mutant, or the pieces as they are.
struct RunnerUp {
  std::vector<std::string> outputs;
  std::vector<size_t> nodes;
  std::vector<Replacement> mutants;  ///< For all of the pieces, or for none.

  [[nodiscard]] Selection applied_to(Selection selection) const;
};

/// Those of the weightiest few groups, in that order.
std::vector<RunnerUp> runners_up(const onnx_io::Import& import, std::span<const PieceMutants> found,
                                 const Selection& selection);

}  // namespace tensormend
