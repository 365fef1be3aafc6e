#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// Computes each long sum as a sum of shorter ones. A running total of a million like numbers would
/// lose three digits, since it rounds each to its own last place. Products are left alone: their
/// terms have both signs, and are fewer.
void split_long_sums(Graph& graph);

}  // namespace tensormend::native
