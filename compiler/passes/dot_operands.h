#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// Fixes the layout of each dot product's data, so that the bytes of a bundle lie side by side. A
/// value that must lie otherwise is copied. It comes before fusion.
void fix_dot_operands(Graph& graph);

}  // namespace tensormend::native
