#pragma once

#include "optimizer/skip/demand.h"

namespace tensormend {

/// The import's model with each node in the form that its demand has. It is right where the
/// import's extents are, whose symbols come from `symbols`. Throws IrError if it cannot be written.
onnx_io::Model with_sparing_nodes(const onnx_io::Import& import, const ModelDemand& demand,
                                  const std::optional<Padding>& padding,
                                  const onnx_io::SymbolSources& symbols);

}  // namespace tensormend
