#pragma once

#include <span>

#include "mltp/tensor.h"
#include "onnx_io/model.h"
#include "onnx_io/size_builder.h"
#include "onnx_io/weights.h"

namespace tensormend::onnx_io {

/// Programs as a model of their own, with an input for each of their inputs.
Model export_model(std::span<const NamedTensor> outputs, int64_t opset,
                   const ConstantValues& values);

/// Drops the weights that `before` read and `model` does not, and notes on values that are gone.
void drop_orphans(Model& model, const Graph& before);

/// `model`, with some of its values computed by programs over its other values. Nodes and weights
/// that only the replaced values needed are dropped. All else stays as it came.
Model splice(const Model& model, std::span<const NamedTensor> replacements,
             const ConstantValues& values, Folding folding = Folding::Ahead,
             const SymbolSources& symbols = {});

}  // namespace tensormend::onnx_io
