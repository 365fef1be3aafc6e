#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// The sums that a reduction keeps in registers: rows of the data by vectors of its *panel*, which
/// is the factor that all rows share. The default schedules and the tuner both go by this model.
struct RegisterTile {
  /// Multiply-adds in flight: two units, each with a latency of four.
  static constexpr int64_t kSumsInFlight = 8;
  static constexpr int64_t kUsualRows = 6;

  /// Beside the sums, those for one element of the data and a row of the panel.
  [[nodiscard]] int64_t registers() const;
  /// In multiply-adds, for one step of the reduction with its loads.
  [[nodiscard]] double step_cost() const;
  /// How many cover that many rows and columns. The last ones overlap.
  [[nodiscard]] int64_t count_in(int64_t height, int64_t width) const;

  int64_t rows = 1;
  int64_t columns = 1;
};

/// All that fit these extents, the narrowest first.
std::vector<RegisterTile> register_tiles(int64_t height, int64_t width);

/// Which of a product's two factors is its panel: the one that the lanes follow, or else a weight.
size_t panel_among(std::span<const Access> factors, std::optional<size_t> lane,
                   std::span<const Value> values);

}  // namespace tensormend::native
