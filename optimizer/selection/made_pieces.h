#pragma once

#include "optimizer/context.h"
#include "optimizer/search/pieces.h"

namespace tensormend {

/// The products that exact rules make of a model's values, each alone and as the end of the model's
/// own pieces. One that a further rule rewrites alone is left to that.
std::vector<Piece> pieces_made_by_rules(const onnx_io::Import& import, std::span<const Piece> own,
                                        const Context& context);

}  // namespace tensormend
