#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/nest.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::cpu {

/// Those of a `KernelEntry`, in C.
inline constexpr std::string_view kKernelParameters =
    "void* const* buffers, const long* extents, long begin, long end, long worker";

/// Of the vectors of a kernel in float64, on any instruction set.
inline constexpr int64_t kFloat64Lanes = 4;

/// A file of C with vector types, which defines the `KernelEntry` named `symbol`.
std::string print_c(const Kernel& kernel, std::string_view symbol, const Isa& isa);

}  // namespace tensormend::native::cpu
