#include "compiler/cuda/compiler.h"

#include <ranges>

#include "compiler/codegen/objects.h"
#include "compiler/cuda/print_cuda.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/toolkit.h"

namespace tensormend::native::cuda {

namespace {

/// By default NVRTC fuses multiply-adds, keeps subnormals, and rounds quotients and roots exactly.
std::vector<std::string> options_for(std::string_view architecture) {
  return {fmt::format("--gpu-architecture={}", architecture)};
}

}  // namespace

std::string compiler_for(const Device& device) {
  const auto [major, minor] = nvrtc_version();
  std::string name = fmt::format("NVRTC {}.{}", major, minor);
  if (const int driver = driver_version(device); driver < major) {
    throw InputError("the GPU's driver is for CUDA {}, and cannot load the code of {}", driver,
                     name);
  }
  try {
    cubin_of("", options_for(device.architecture));
  } catch (const SystemError& error) {
    throw InputError("{}", error.what());
  }
  return name;
}

Cubins compile(const std::map<std::string, Kernel>& kernels, std::string_view architecture,
               Database& database) {
  const std::vector<std::string> options = options_for(architecture);
  std::vector<std::string> sources;
  for (const auto& [symbol, kernel] : kernels) sources.push_back(print_cuda(kernel, symbol));
  const std::vector<std::string> cubins =
      objects_of(sources, fmt::format("NVRTC {} {}", nvrtc_version(), options), database,
                 std::bind_back(cubin_of, options));
  return {std::from_range, std::views::zip(std::views::keys(kernels), cubins)};
}

}  // namespace tensormend::native::cuda
