#pragma once

#include <filesystem>
#include <list>
#include <string_view>
#include <vector>

#include "base/output_file.h"

namespace tensormend::cli {

/// The files of --report. Each is JSON or a page, as its name says.
class ReportFiles {
 public:
  /// Throws InputError if one has neither name or cannot be written, so make it before long work.
  explicit ReportFiles(const std::vector<std::filesystem::path>& paths);

  [[nodiscard]] bool wants_page() const;
  void write(std::string_view json, std::string_view page);

 private:
  std::list<OutputFile> files_;
};

}  // namespace tensormend::cli
