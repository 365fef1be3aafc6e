#pragma once

#include "compiler/backend.h"
#include "runtime/plan/executor.h"

namespace tensormend::native::cuda {

/// With `tf32`, the libraries may round the factors of a product to 11 bits. Generated kernels
/// never do.
Backend backend(const Device& device, bool tf32);

}  // namespace tensormend::native::cuda
