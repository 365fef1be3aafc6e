#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace tensormend {

/// A file's bytes, mapped read-only. They stay valid while a copy of `owner` lives.
struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  /// Throws InputError if the file is missing, unreadable, empty, or a Git LFS pointer.
  static MappedFile open(const std::filesystem::path& path);

  /// Frees the memory that reading has taken. The bytes come back from the file when needed.
  void release_pages() const;
  /// For a file that is read again and again. The system may ignore it.
  void prefer_huge_pages() const;

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

}  // namespace tensormend
