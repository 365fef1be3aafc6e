#pragma once

#include <span>

#include "mltp/box.h"
#include "mltp/tensor.h"

namespace tensormend {

/// Mends a mutant with dynamic extents, which at their typical values is wrong in the boxes
/// `wrong`. The original computes the thinnest frame that holds them, from strips of its one input
/// that follow the borders:
///
///     concat(original(x[:3])[:1], mutant(x)[1:-1], original(x[-3:])[-1:])
///
/// As with `correct`, the result is not trusted. Throws IrError if the frame leaves no middle.
Tensor correct_borders(const Tensor& original, const Tensor& mutant, std::span<const Box> wrong);

}  // namespace tensormend
