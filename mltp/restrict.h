#pragma once

#include <optional>

#include "mltp/box.h"
#include "mltp/tensor.h"

namespace tensormend {

/// A box of operand `operand` that holds all that `node` reads of it to compute `box`. Empty if it
/// reads nothing there.
std::optional<Box> footprint(const Node& node, size_t operand, const Box& box);

/// A program equal to `slice(program, box)`, in which each operator computes only what the next one
/// needs, and pads only where the box meets the real border.
///
///     slice(conv(x, w, before=[1], after=[1]), 0:2)  becomes  conv(slice(x, 0:3), w, before=[1])
///
/// The box must have all of each dynamic axis, at its typical size.
Tensor restrict_to(const Tensor& program, const Box& box);

}  // namespace tensormend
