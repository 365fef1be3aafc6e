#pragma once

#include <map>
#include <string>

#include "cache/database.h"
#include "compiler/ir/nest.h"
#include "runtime/cuda/code.h"
#include "runtime/plan/executor.h"

namespace tensormend::native::cuda {

/// As "NVRTC 13.0". Throws InputError unless it compiles for the device and its driver.
std::string compiler_for(const Device& device);

/// Kernels for an architecture such as "sm_90": from the database, or else from NVRTC on all cores.
Cubins compile(const std::map<std::string, Kernel>& kernels, std::string_view architecture,
               Database& database);

}  // namespace tensormend::native::cuda
