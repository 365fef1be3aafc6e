#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// Packs the panel of a product of two activations as it runs, as a weight is packed at load:
///
///     scores[i, j] += q[i, d] * k[j, d]    becomes    t[d, j] = k[j, d]
///                                                     scores[i, j] += q[i, d] * t[d, j]
///
/// Only where the panel's columns do not lie side by side, or its many rows lie far apart. A
/// product with few rows would lose by the copy. The values have their layouts.
void pack_panels(Graph& graph);

}  // namespace tensormend::native
