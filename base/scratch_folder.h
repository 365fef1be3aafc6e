#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tensormend {

/// A new folder that only this user can enter. It is removed with its contents. One that a
/// killed process has left is removed by a later process.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  /// For a program's `main`. From now on SIGINT, SIGTERM and SIGHUP remove the process's scratch
  /// folders before they end it. A signal that is ignored, as under nohup, stays so.
  static void remove_on_interrupt();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Returns the file's path.
  [[nodiscard]] std::string write(std::string_view name, std::string_view contents) const;
  [[nodiscard]] std::string read(std::string_view name) const;

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace tensormend
