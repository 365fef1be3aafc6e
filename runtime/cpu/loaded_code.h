#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/memory_file.h"
#include "runtime/cpu/work.h"

namespace tensormend::native::cpu {

/// A shared library, loaded from memory. No file is written.
class LoadedCode {
 public:
  /// No bytes give a library without kernels.
  explicit LoadedCode(std::span<const std::byte> library);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  /// Throws InputError if there is no such kernel.
  [[nodiscard]] KernelEntry find(const std::string& symbol) const;

 private:
  MemoryFile file_;
  void* handle_ = nullptr;
};

}  // namespace tensormend::native::cpu
