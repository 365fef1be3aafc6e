#pragma once

#include <optional>

#include "base/array.h"
#include "mltp/index.h"

namespace tensormend {

/// How the rows or the columns of a matrix are shared among blocks. They come in parts of one
/// length. Each part is a block, or else is dealt out to the blocks in turn.
struct Dealing {
  int64_t extent;
  int64_t length;
  int64_t hands = 0;  ///< Zero for the first kind.

  [[nodiscard]] int64_t blocks() const { return hands == 0 ? extent / length : hands; }
  [[nodiscard]] int64_t places() const;
  [[nodiscard]] Index block_of(const Index& line) const;
  [[nodiscard]] Index place_of(const Index& line) const;
  /// The inverse. Negative for a place that a ragged end leaves empty.
  [[nodiscard]] int64_t line_at(int64_t block, int64_t place) const;
};

/// Each block of a matrix as a product: [row blocks, column blocks, places, rank] by [row blocks,
/// column blocks, rank, places].
struct BlockFactors {
  Array left;
  Array right;
};

/// Empty unless the products give each element to within the rounding of its row and its column.
std::optional<BlockFactors> block_factors(const Array& matrix, const Dealing& rows,
                                          const Dealing& columns, int64_t rank);

}  // namespace tensormend
