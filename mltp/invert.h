#pragma once

#include <optional>
#include <span>

#include "mltp/tensor.h"

namespace tensormend {

/// `at` takes the coordinates of `shape` to a position in `source`. This is a guess at the way
/// back, for the caller to check. Empty unless each index is made of digits of the coordinates.
std::optional<Indices> guess_inverse(std::span<const Index> at, const Extents& shape,
                                     const Extents& source);

/// Lays out `y`, which has the shape of the view `node`, as that view's source is laid out. The
/// view of the result should give `y` again, but that is a guess for the verifier to check. Null
/// without a guess.
Tensor invert(const Node& node, const Tensor& y);

}  // namespace tensormend
