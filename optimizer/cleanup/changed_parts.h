#pragma once

#include "onnx_io/specialize.h"
#include "runtime/measure/distance.h"
#include "runtime/ort/session.h"

// The check of the clean-ups in a model that cannot be run as a whole. `shapes` are those of the
// dynamic inputs, to test at.

namespace tensormend {

/// Makes each node opaque that reads a value of unknown shape or type. There would be no data to
/// check a change to it on.
void fence_off_unknown_values(onnx_io::Model& model, const onnx_io::InputShapes& shapes);

/// Runs the nodes in which `after` differs from `before` without the others, on random data, and
/// compares what they hand on. The opaque nodes of both must be the same. Throws OrtError if that
/// cannot be done in `seconds`.
Distance error_of_changed_parts(const onnx_io::Model& before, const onnx_io::Model& after,
                                const onnx_io::InputShapes& shapes, const OnnxRuntime& runtime,
                                double seconds);

}  // namespace tensormend
