#pragma once

#include "compiler/ir/nest.h"

// In a transpose, neighbouring threads cannot both read and write neighbours. So a block takes a
// *patch*: it computes that into shared memory in the order of the loads, waits, and stores it in
// the order of the result. Toom-Cook's transforms are such transposes too.

namespace tensormend::native::cuda {

/// Whether a block's shared memory holds a patch whose loops have these extents.
bool has_room_for_patch(const Nest& nest, const Shape& extents);

/// Makes two nests of a kernel's one, if that has a `patch`.
void collect_patch(Kernel& kernel);

}  // namespace tensormend::native::cuda
