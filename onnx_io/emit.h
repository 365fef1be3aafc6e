#pragma once

#include <span>

#include "mltp/tensor.h"
#include "onnx_io/size_builder.h"
#include "onnx_io/weights.h"

namespace tensormend::onnx_io {

/// The nodes that compute `outputs`. Inputs go by their
/// names, as do those weights whose names are in `existing`. New names avoid all of these.
Fragment emit(std::span<const NamedTensor> outputs, int64_t opset, const NameSet& existing,
              const ConstantValues& values, Folding folding, const SymbolSources& symbols = {});

}  // namespace tensormend::onnx_io
