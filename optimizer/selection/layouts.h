#pragma once

#include <optional>
#include <vector>

#include "optimizer/extract/extract.h"
#include "optimizer/selection/cost_model.h"

namespace tensormend {

/// Extracts with the runtime's layouts and fusions in view. `plain` has an option for each e-node
/// of `egraph`, and so has the result.
///
/// ONNX Runtime keeps images in a blocked layout between convolutions, and runs an add and an
/// activation within the convolution before them. So each e-class of images is split by the state
/// that it is in. Changes of layout and fused operators then become options with prices of their
/// own.
std::optional<Extraction> extract_in_context(const ExtractionProblem& plain,
                                             const ModelEGraph& egraph, CostModel& costs,
                                             const Deadline& deadline, Extractor method);

}  // namespace tensormend
