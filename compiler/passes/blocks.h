#pragma once

#include <cmath>

#include "compiler/passes/row_groups.h"

namespace tensormend::native {

/// The row group's nests within a shared loop over blocks of `rows`. The values between them are
/// new ones, of one block for each thread, as far as they fit into `room` bytes. If the rows are
/// dynamic, that is the most in a block, and a chain's blocks are a multiple of `threads`.
std::vector<Nest> in_blocks(const RowGroup& group, int64_t rows, std::vector<Value>& values,
                            int threads = 1, double room = HUGE_VAL);

}  // namespace tensormend::native
