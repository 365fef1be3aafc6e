#pragma once

#include "onnx_io/import.h"
#include "runtime/ort/session.h"

// Where ONNX's shape inference gives up or is not exact, a run tells. What it shows is believed
// only where no data could change it. The model has static inputs, and runs on `feed`; an input
// that `feed` lacks gets random data.

namespace tensormend {

/// `import_model` with those shapes, and with the small values that follow from shapes as
/// constants. An output that is still unknown gets the shape that the model declares, and a run of
/// the plan that gives another fails.
onnx_io::Import import_with_observed_shapes(const onnx_io::Model& model, const OnnxRuntime& runtime,
                                            const Feed& feed = {});

/// Declares those shapes for the model's outputs.
void observe_output_shapes(onnx_io::Model& model, const OnnxRuntime& runtime, const Feed& feed);

}  // namespace tensormend
