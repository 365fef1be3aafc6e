#include "compiler/ir/register_tile.h"

#include <algorithm>

namespace tensormend::native {

int64_t RegisterTile::registers() const { return rows * columns + (rows == 1 ? 1 : columns) + 1; }

double RegisterTile::step_cost() const {
  // A processor has as many ports for loads as for multiply-adds, and keeps them less busy.
  return std::max(static_cast<double>(std::max(rows * columns, kSumsInFlight)),
                  1.2 * static_cast<double>(rows + columns)) +
         0.25 * static_cast<double>(rows + 3 * columns) + 0.5;
}

int64_t RegisterTile::count_in(int64_t height, int64_t width) const {
  return ceil_div(height, rows) * ceil_div(width, columns);
}

std::vector<RegisterTile> register_tiles(int64_t height, int64_t width) {
  constexpr int64_t kMaxRows = 14;
  constexpr int64_t kMaxColumns = 8;
  std::vector<RegisterTile> tiles;
  for (int64_t columns = 1; columns <= std::min(width, kMaxColumns); ++columns) {
    for (int64_t rows = 1; rows <= std::min(height, kMaxRows); ++rows)
      tiles.push_back({rows, columns});
  }
  return tiles;
}

size_t panel_among(std::span<const Access> factors, std::optional<size_t> lane,
                   std::span<const Value> values) {
  const auto rank = [&](const Access& factor) {
    return std::pair(lane && factor.mentions(*lane), values[factor.buffer].constant());
  };
  return rank(factors[0]) > rank(factors[1]) ? 0 : 1;
}

}  // namespace tensormend::native
