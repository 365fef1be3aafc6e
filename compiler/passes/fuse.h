#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// Merges stages, so that fewer values go through memory.
///
///  - A view goes into the indices of its readers.
///  - An elementwise stage goes into an elementwise reader, and a small transform into the next.
///  - What is then left of an elementwise stage goes into the store of a stage that it reads, even
///    through a view. So a concatenation's parts are computed in place, and a patch's too.
///  - Failing that, a cheap one goes into the loads of its reader, unless that is a product.
///
/// Stages that nothing reads are dropped. With `for_a_library`, a view that joins axes for a matmul
/// goes into the store before it instead, since strides could not express it.
void fuse_stages(Graph& graph, bool for_a_library = false);

}  // namespace tensormend::native
