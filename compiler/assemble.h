#pragma once

#include <functional>
#include <span>

#include "compiler/blueprint.h"
#include "onnx_io/weights.h"

namespace tensormend::native {

/// A plan with one variant for each task: see `launches_of`. `values` gives the constants that it
/// stores. Throws InputError if the device cannot run it.
Plan make_plan(const Backend& backend, const LoweredModule& lowered,
               const onnx_io::ConstantValues& values, std::span<const size_t> picks = {});

/// A plan of any launches for timing, where values do not matter. Its constants are zeros, and
/// overlap if they are far larger than any cache. It has generated kernels and library calls only.
Plan assemble_stand_in(const LoweredModule& lowered, std::vector<Launch> launches,
                       const Link& link);

}  // namespace tensormend::native
