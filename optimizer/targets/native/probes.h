#pragma once

#include "compiler/backend.h"
#include "optimizer/search/target_traits.h"

namespace tensormend::native {

/// For plans with the default variant of each task. The back end must outlive the result.
TargetTraits native_traits(const onnx_io::Import& import, const Backend& backend);

}  // namespace tensormend::native
