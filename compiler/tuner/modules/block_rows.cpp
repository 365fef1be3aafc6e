#include <cmath>

#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

int64_t block_rows(const RowGroup& group, Sampler& sampler) {
  if (group.axes.empty()) return 0;
  constexpr int64_t kMostRows = 256;
  const int64_t rows = group.row_count();
  Shape options;
  std::vector<double> odds;
  // For each number of blocks, the size at which they overlap least.
  for (int64_t size = 1; size <= std::min(ceil_div(rows, 2), kMostRows); ++size) {
    if (ceil_div(rows, ceil_div(rows, size)) != size) continue;
    const auto computed = static_cast<double>(ceil_div(ceil_div(rows, size), 2) * 2 * size);
    options.push_back(size);
    odds.push_back(std::pow(static_cast<double>(rows) / computed, 16) /
                   (1 + std::pow(std::log2(static_cast<double>(size) / 24), 2)));
  }
  if (options.empty() || sampler.choose("blocks", {0, 1}, {1, 2}) == 0) return 0;
  return sampler.choose("block_rows", options, odds);
}

}  // namespace tensormend::native::tuner
