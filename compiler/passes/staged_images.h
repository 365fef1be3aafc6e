#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// A transform uses a few elements of each channel at a time. Where the channels of a port lie
/// whole pages apart, they share a set of the cache, and each line is fetched several times. Such a
/// port gets a copy with its channels last, which moves each line once.
void stage_aliased_images(Graph& graph);

}  // namespace tensormend::native
