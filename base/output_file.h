#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace tensormend {

/// A file that appears whole or not at all. Until `commit` it has no name, where the file system
/// allows that, so that even a kill leaves nothing behind.
class OutputFile {
 public:
  /// Throws InputError if `path` cannot be written, so make it before any long work.
  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] size_t size() const { return size_; }

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Waits until the bytes are on the disk. A full disk shows here at the latest.
  void flush();
  /// Replaces any file of that name.
  void commit();
  /// The same for all of them, or if one fails for none.
  static void commit_together(std::span<OutputFile* const> files);

 private:
  /// Gives the flushed file its temporary name.
  void name();
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path target_;  // with symbolic links followed
  std::filesystem::path temporary_;
  bool named_ = false;
  int descriptor_ = -1;
  size_t size_ = 0;
};

/// Whether two paths lead to one file, be it by links, or would once it is written.
bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace tensormend
