#include "optimizer/prepare/block_factors.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace tensormend {
namespace {

/// Four units in the last place, of a matrix whose rows and columns are scaled to a peak of 1.
constexpr double kRounding = 0x1p-21;
/// A line that is this far under the largest is scaled no further. The sine at a multiple of pi is
/// such a line: all of it is the rounding of a float64.
constexpr double kLeastScale = 0x1p-18;
/// The corner of one block shows most matrices to have no such factors.
constexpr int64_t kCorner = 6;

using Line = std::vector<double>;

double dot(const Line& a, const Line& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Projects all rows on the longest, and takes that from them. It returns the direction, and each
/// row's share of it.
std::pair<Line, Line> deflate(std::vector<Line>& rows) {
  Line direction = std::ranges::max(rows, {}, [](const Line& row) { return dot(row, row); });
  const double length = std::sqrt(dot(direction, direction));
  for (double& entry : direction) entry = length == 0 ? 0 : entry / length;
  Line shares;
  for (Line& row : rows) {
    shares.push_back(dot(row, direction));
    for (const auto& [entry, along] : std::views::zip(row, direction))
      entry -= shares.back() * along;
  }
  return {direction, shares};
}

bool is_within(const std::vector<Line>& rows, double bound) {
  return std::ranges::all_of(std::views::join(rows),
                             [&](double entry) { return std::abs(entry) <= bound; });
}

class Blocks {
 public:
  Blocks(const Array& matrix, const Dealing& rows, const Dealing& columns)
      : matrix_(matrix), rows_(rows), columns_(columns) {}

  [[nodiscard]] bool corner_has(int64_t rank) const {
    // The first and the middle block of a Fourier basis may be all rounding.
    std::vector<Line> corner = block(1 % rows_.blocks(), 1 % columns_.blocks(), kCorner);
    double peak = 0;
    for (const double entry : std::views::join(corner)) peak = std::max(peak, std::abs(entry));
    for (int64_t i = 0; i < rank; ++i) deflate(corner);
    return is_within(corner, 8 * kRounding * peak);
  }

  /// False for a matrix of zeros.
  bool equilibrate() {
    const auto peaks = [&](int64_t count, const auto& owner) {
      Line scales(count);
      for (int64_t row = 0; row < rows_.extent; ++row) {
        for (int64_t column = 0; column < columns_.extent; ++column) {
          double& scale = scales[owner(row, column)];
          scale = std::max(scale, std::abs(at(row, column)));
        }
      }
      for (const double least = kLeastScale * std::ranges::max(scales); double& scale : scales)
        scale = std::max(scale, least);
      return scales;
    };
    row_scales_ = peaks(rows_.extent, [](int64_t row, int64_t) { return row; });
    if (row_scales_.front() == 0) return false;
    column_scales_ = peaks(columns_.extent, [](int64_t, int64_t column) { return column; });
    return true;
  }

  [[nodiscard]] std::optional<BlockFactors> factors(int64_t rank) const {
    std::vector<float> left;
    std::vector<float> right;
    for (int64_t number = 0; number < rows_.blocks() * columns_.blocks(); ++number) {
      const int64_t down = number / columns_.blocks();
      const int64_t across = number % columns_.blocks();
      std::vector<Line> rest = block(down, across, kMaxExtent);
      const size_t start = left.size();
      left.resize(start + rest.size() * rank);
      for (int64_t i = 0; i < rank; ++i) {
        const auto [direction, shares] = deflate(rest);
        for (const auto& [place, share] : std::views::enumerate(shares))
          left[start + place * rank + i] = scaled(share, row_scales_, rows_.line_at(down, place));
        for (const auto& [place, entry] : std::views::enumerate(direction))
          right.push_back(scaled(entry, column_scales_, columns_.line_at(across, place)));
      }
      if (!is_within(rest, kRounding)) return std::nullopt;
    }
    const Shape blocks{rows_.blocks(), columns_.blocks()};
    return BlockFactors{Array::of(chain(blocks, Shape{rows_.places(), rank}), std::move(left)),
                        Array::of(chain(blocks, Shape{rank, columns_.places()}), std::move(right))};
  }

 private:
  static float scaled(double entry, const Line& scales, int64_t line) {
    return line < 0 ? 0 : static_cast<float>(entry * scales[line]);
  }

  [[nodiscard]] double at(int64_t row, int64_t column) const {
    return matrix_.at(row * columns_.extent + column) /
           (row_scales_.empty() ? 1 : row_scales_[row]) /
           (column_scales_.empty() ? 1 : column_scales_[column]);
  }

  /// An empty place repeats the first, which keeps the rank.
  [[nodiscard]] std::vector<Line> block(int64_t down, int64_t across, int64_t most) const {
    const auto lines = [&](const Dealing& dealing, int64_t block) {
      return each(std::views::iota(0Z, std::min(dealing.places(), most)), [&](int64_t place) {
        return std::max(dealing.line_at(block, place), dealing.line_at(block, 0));
      });
    };
    const Shape columns = lines(columns_, across);
    return each(lines(rows_, down), [&](int64_t row) {
      return Line(std::from_range,
                  columns | std::views::transform([&](int64_t column) { return at(row, column); }));
    });
  }

  const Array& matrix_;
  Dealing rows_;
  Dealing columns_;
  Line row_scales_;
  Line column_scales_;
};

}  // namespace

int64_t Dealing::places() const {
  return hands == 0 ? length : extent / length * ceil_div(length, hands);
}

Index Dealing::block_of(const Index& line) const {
  return hands == 0 ? line / length : line % length % hands;
}

Index Dealing::place_of(const Index& line) const {
  return hands == 0 ? line % length
                    : line / length * ceil_div(length, hands) + line % length / hands;
}

int64_t Dealing::line_at(int64_t block, int64_t place) const {
  if (hands == 0) return block * length + place;
  const int64_t rounds = ceil_div(length, hands);
  const int64_t within = place % rounds * hands + block;
  return within < length ? place / rounds * length + within : -1;
}

std::optional<BlockFactors> block_factors(const Array& matrix, const Dealing& rows,
                                          const Dealing& columns, int64_t rank) {
  Blocks blocks(matrix, rows, columns);
  if (!blocks.corner_has(rank) || !blocks.equilibrate()) return std::nullopt;
  return blocks.factors(rank);
}

}  // namespace tensormend
