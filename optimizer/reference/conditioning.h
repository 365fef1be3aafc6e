#pragma once

#include "onnx_io/import.h"
#include "optimizer/reference/reference.h"

namespace tensormend {

/// How many of a model's first nodes must round as they do now. If the products after those all err
/// in their last digits, the outputs move by `allowed` at most. A speech model is the usual case:
/// it turns the last digits of its encoder into a shift of the waveform's phase.
size_t amplified_nodes(const onnx_io::Import& import, const OnnxRuntime& runtime,
                       const Reference& reference, double allowed, const Deadline& deadline);

}  // namespace tensormend
