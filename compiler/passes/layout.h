#pragma once

#include "compiler/ir/graph.h"

namespace tensormend::native {

struct LayoutRules {
  /// A product is spread over its filters, so its result has channels last. Otherwise it is so only
  /// if it sums along its operand's inner axis.
  bool channels_last = true;
  /// Values may have steps and gaps, which a CPU's vectors and caches want. See `Layout`.
  bool irregular = true;
};

/// Gives each value that is not pinned the layout in which neighbouring lanes or threads touch
/// neighbouring elements.
///
/// A stage hands the layout of its largest operand on, unless the rules say otherwise. No stage is
/// added: the first convolution reads the model's input as it lies, and the last stage writes the
/// output.
void choose_layouts(Graph& graph, const LayoutRules& rules = {});

}  // namespace tensormend::native
