#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace tensormend {

/// Bytes that this process can open by a path, and load as code even where it may not execute its
/// temporary files. The loader knows a library by its path, so this must outlive such a library.
class MemoryFile {
 public:
  /// Throws SystemError.
  explicit MemoryFile(std::span<const std::byte> bytes);
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] std::filesystem::path path() const;

 private:
  int descriptor_;
};

}  // namespace tensormend
