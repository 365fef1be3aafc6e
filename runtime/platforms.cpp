#include <algorithm>
#include <array>

#include "runtime/cpu/executor.h"
#include "runtime/cuda/executor.h"

namespace tensormend::native {
namespace {

constexpr std::array kPlatforms{Platform{"cpu", cpu::describe, cpu::load},
                                Platform{"cuda", cuda::describe, cuda::load}};

}  // namespace

std::span<const Platform> platforms() { return kPlatforms; }

const Platform& platform_of(std::string_view target) {
  const auto* found = std::ranges::find(kPlatforms, target, &Platform::target);
  if (found == kPlatforms.end()) throw InputError("this release has no target {:?}", target);
  return *found;
}

}  // namespace tensormend::native
