#pragma once

#include <array>
#include <string>
#include <vector>

#include "runtime/plan/executor.h"

// What compiling needs of NVIDIA's libraries. None of it needs a GPU or a driver. Each throws
// SystemError if its library is missing.

namespace tensormend::native::cuda {

/// The major and the minor one.
std::array<int, 2> nvrtc_version();
/// Several threads may call it at once.
std::string cubin_of(const std::string& source, const std::vector<std::string>& options);

/// Throws InputError if cuDNN cannot plan for the GPU.
void check_description(const Device& device);
/// Up to `count` of cuDNN's engines that it can plan a convolution with, its favourite first. They
/// round as the call allows, keep a NaN, are deterministic, and have a bounded workspace.
std::vector<std::string> cudnn_engines(const LibraryCall& call, const Device& device, size_t count);

}  // namespace tensormend::native::cuda
