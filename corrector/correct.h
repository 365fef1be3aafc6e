#pragma once

#include <span>
#include <string>
#include <vector>

#include "mltp/box.h"
#include "mltp/tensor.h"

namespace tensormend {

struct Correction {
  Tensor program;            ///< The mutant, patched with slices of the original.
  std::vector<Box> regions;  ///< What is mended.
  std::string form;          ///< Empty for the plain one. See cheaper.h.

  /// The share of the output in `regions`.
  [[nodiscard]] double fraction() const;
};

/// Mends a mutant that equals `original` outside the boxes `wrong`. It knows nothing else about the
/// mutant, and its result is not trusted either: verify it against the original.
Correction correct(const Tensor& original, const Tensor& mutant, std::span<const Box> wrong);

}  // namespace tensormend
