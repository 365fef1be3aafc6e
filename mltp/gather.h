#pragma once

#include <cstddef>
#include <span>

#include "mltp/tensor.h"

namespace tensormend {

/// Copies the float32 elements of a view out of those of its whole operand, on all cores. Padding
/// is not written. The operand need not be aligned.
///
/// False, with nothing done, if the view ties too many elements together for a table of offsets.
bool gather_view(const Node& view, std::span<const std::byte> operand, std::span<float> result);

}  // namespace tensormend
