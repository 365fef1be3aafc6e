#include "cli/common/outputs.h"

#include "base/error.h"
#include "base/output_file.h"

namespace tensormend::cli {

namespace fs = std::filesystem;

void require_distinct(std::vector<fs::path> taken, const std::vector<fs::path>& outputs) {
  const size_t inputs = taken.size();
  for (const fs::path& output : outputs) {
    for (size_t i = 0; i < taken.size(); ++i) {
      if (!same_file(output, taken[i])) continue;
      throw InputError("cannot write {}: it is the same file as the {} {}", output.string(),
                       i < inputs ? "input" : "output", taken[i].string());
    }
    taken.push_back(output);
  }
}

}  // namespace tensormend::cli
