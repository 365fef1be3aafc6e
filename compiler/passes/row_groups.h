#pragma once

#include <set>
#include <vector>

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// A product and the stages around it, each of which alone reads the one before, row by row:
///
///     transform -> matmul -> transform
///
/// They can run together on a block of rows at a time, so that the values between them stay in the
/// cache. So can a depthwise convolution and the products on either side of it, and the stages of
/// stage_graphs.h. Any other stage is a row group of one.
struct RowGroup {
  /// Row r of a reader takes `reach` rows of its operand, from `stride * r + first` on. Each block
  /// computes those that it shares with its neighbours again.
  struct Window {
    int64_t stride = 1;
    int64_t first = 0;
    int64_t reach = 1;
    bool operator==(const Window&) const = default;
  };

  std::vector<Stage> stages;
  std::vector<size_t> rows;     ///< For each stage, the variable of its rows. Empty for one stage.
  std::vector<size_t> axes;     ///< For the value of each stage but the last, the axis of its rows.
  std::vector<Window> windows;  ///< For each such value. At most one is not the default.

  /// For each stage, the loops of which a block has one iteration, as it has one head of attention.
  /// Empty for a chain.
  std::vector<std::vector<size_t>> batches;

  /// The values between the stages that something after the group reads too.
  std::set<size_t> read_later;

  /// Those of a stage graph, over all of its batches.
  [[nodiscard]] double all_rows() const;
  [[nodiscard]] int64_t row_count() const { return stages.back().nest.loop(rows.back()).extent; }
};

/// The graph's steps, with each row group in the place of its last stage. A depthwise convolution
/// joins a product only where the value between them has over `cached_bytes`. Without
/// `stage_graphs` all groups are chains.
std::vector<std::variant<RowGroup, Launch>> find_row_groups(Graph& graph, double cached_bytes,
                                                            bool stage_graphs);

}  // namespace tensormend::native
