#include "mltp/gather.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"
#include "mltp/demand.h"

namespace tensormend {
namespace {

constexpr double kMostMoves = 1 << 21;
/// The innermost moves that are repeated together. Their lines of the operand stay in the cache.
constexpr size_t kMovesInABlock = 256;
constexpr size_t kElementsForAThread = 1 << 18;

/// What one assignment to a cluster adds to the offsets.
struct Move {
  int64_t to = 0;
  int64_t from = 0;
};

using Moves = std::vector<Move>;

void copy_block(std::span<const Moves> outer, std::span<const Move> inner, Move at,
                const std::byte* operand, float* result) {
  if (outer.empty()) {
    for (const auto& [to, from] : inner)
      std::memcpy(result + at.to + to, operand + (at.from + from) * sizeof(float), sizeof(float));
    return;
  }
  for (const auto& [to, from] : outer.front())
    copy_block(outer.subspan(1), inner, {at.to + to, at.from + from}, operand, result);
}

}  // namespace

bool gather_view(const Node& view, std::span<const std::byte> operand, std::span<float> result) {
  if (view.formula.size() != 1) return false;
  const Term& term = view.formula.front();
  const Grid grid = grid_of(whole(view.shape));
  const Shape to_strides = strides_of(view.shape);
  const Shape from_strides = strides_of(view.operands.front()->shape);
  std::vector<Moves> loops;
  for (const Cluster& cluster : clusters_of(term, grid.size())) {
    if (size_of(each(cluster.variables, [&](size_t id) { return view.shape[id]; })) > kMostMoves)
      return false;
    Moves& moves = loops.emplace_back();
    for_each_assignment(cluster, term, grid, [&](const Position& values, const Position&) {
      Move& move = moves.emplace_back();
      for (const size_t id : cluster.variables) move.to += values[id] * to_strides[id];
      for (const auto& [factor, axis, index] : cluster.uses)
        move.from += index->evaluate(values) * from_strides[axis];
    });
    if (moves.empty()) return true;
  }
  if (loops.empty()) return false;
  // The loop with the smallest steps through the result goes inside.
  std::ranges::sort(loops, std::greater(), [](const Moves& moves) {
    return moves.size() == 1 ? INT64_MAX : std::abs(moves[1].to - moves[0].to);
  });
  const std::span<const Move> inner = loops.back();
  const auto copy = [&](size_t block) {
    const std::span rest = inner.subspan(block * kMovesInABlock);
    copy_block(std::span(loops).first(loops.size() - 1),
               rest.first(std::min(rest.size(), kMovesInABlock)), {}, operand.data(),
               result.data());
  };
  const size_t blocks = (inner.size() + kMovesInABlock - 1) / kMovesInABlock;
  const size_t turns = std::min(blocks, result.size() / kElementsForAThread + 1);
  in_parallel(turns, [&](size_t turn) {
    for (size_t block = turn * blocks / turns; block < (turn + 1) * blocks / turns; ++block)
      copy(block);
  });
  return true;
}

}  // namespace tensormend
