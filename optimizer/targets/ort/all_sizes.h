#pragma once

#include "optimizer/context.h"
#include "optimizer/target.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

/// The dynamic model with those of a selection's mutants that can be written for all sizes. Empty
/// unless it passes its check and wins its race.
std::optional<Delivery> for_all_sizes(const Prepared& prepared, const Selection& selection,
                                      onnx_io::DerivedWeights& weights, Validator& validator,
                                      const Context& context);

/// The share of what `selection` saves at its own size that its `general` form keeps.
double share_kept(const Selection& general, const Selection& selection);

}  // namespace tensormend
