#pragma once

#include <string>
#include <unordered_map>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

using Types = std::unordered_map<std::string, TensorType>;

/// Which of ONNX's shape rules to use. All are good enough where a run confirms the result.
enum class Rules : uint8_t { All, Trusted };

/// What can be known about each value of the main graph, from the inputs and constants alone. The
/// shapes that a file declares for other values are often stale. They are believed only after an
/// operator without a known rule, in a model whose inputs are static. `observed` has the types that
/// a run has shown, which go before all others.
Types infer_types(const Model& model, Rules rules = Rules::All, const Types& observed = {});

/// Inference reads shapes, axes and scales. Anything larger than this is a weight.
inline constexpr size_t kMaxShapeBytes = 1024;

/// Replaces the outputs' declared shapes with the inferred ones, where those are static.
void infer_output_shapes(Model& model);

/// A Loop without turns gives its scan outputs the shapes that are inferred for them, and inference
/// stops at a custom operator. This writes those shapes into the bodies.
void declare_scan_outputs(Model& model);

/// Whether a node is understood, always gives the same outputs for the same inputs,
/// does nothing else, and has no subgraph.
bool is_pure(const Node& node);

/// Inference for one node, for a pass that learns constants as it goes. `reads` has the types of
/// what the node reads, and `constants` the small ones' values. The result is by output. It has
/// extents only from trusted rules.
std::vector<ValueInfo> infer_outputs(const Model& model, const Node& node,
                                     std::vector<ValueInfo> reads,
                                     std::vector<StoredTensor> constants);

}  // namespace tensormend::onnx_io
