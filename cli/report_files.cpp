#include "cli/report_files.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"

namespace tensormend::cli {
namespace {

bool ends_in(const std::filesystem::path& path, std::string_view extension) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(path.extension().string(), extension, {}, lower, lower);
}

bool is_page(const OutputFile& file) { return ends_in(file.path(), ".html"); }

}  // namespace

ReportFiles::ReportFiles(const std::vector<std::filesystem::path>& paths) {
  for (const std::filesystem::path& path : paths) {
    if (!ends_in(path, ".json") && !ends_in(path, ".html")) {
      throw InputError("the name of a report must end in .json or .html, unlike {}", path.string());
    }
    files_.emplace_back(path);
  }
}

bool ReportFiles::wants_page() const { return std::ranges::any_of(files_, is_page); }

void ReportFiles::write(std::string_view json, std::string_view page) {
  for (OutputFile& file : files_) {
    file.write(is_page(file) ? page : json);
    file.commit();
  }
}

}  // namespace tensormend::cli
