#pragma once

#include "onnx_io/model.h"

namespace tensormend::cli {

/// A small network for fourfold super-resolution, with random weights.
onnx_io::Model demo_model();

}  // namespace tensormend::cli
