#pragma once

#include "compiler/lower.h"
#include "runtime/cpu/isa.h"

namespace tensormend::test {

/// Runs some of a module's launches, all of generated kernels, under ASan. Returns what it says, or
/// that the result is not the program's. Empty if all is well.
///
/// Without an instruction set the kernels are CUDA's, and their text runs on the host. A dynamic
/// program runs at each of the `sizes`, and must decline just those at which a tensor is empty.
std::string fault_under_asan(const Tensor& program, const native::LoweredModule& lowered,
                             std::vector<native::Launch> launches, const native::cpu::Isa* isa,
                             std::span<const Binding> sizes = {});

}  // namespace tensormend::test
