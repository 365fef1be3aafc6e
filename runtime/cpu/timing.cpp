#include "runtime/cpu/timing.h"

#include "base/openmp.h"

namespace tensormend::native::cpu {
namespace {

constexpr size_t kLine = 64;

[[gnu::target("clflushopt")]] void evict_unordered(std::span<const std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += kLine) {
    __builtin_ia32_clflushopt(const_cast<std::byte*>(&bytes[i]));
  }
}

}  // namespace

void rest_threads() {
  if (const auto pause = newer_openmp<int(int)>("omp_pause_resource_all")) pause(kOmpPauseSoft);
}

void evict(std::span<const std::byte> bytes) {
  if (__builtin_cpu_supports("clflushopt")) {
    evict_unordered(bytes);
  } else {
    for (size_t i = 0; i < bytes.size(); i += kLine) __builtin_ia32_clflush(&bytes[i]);
  }
  __builtin_ia32_mfence();
}

}  // namespace tensormend::native::cpu
