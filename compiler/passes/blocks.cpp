#include "compiler/passes/blocks.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/loops.h"
#include "compiler/ir/register_tile.h"
#include "compiler/ir/schedule.h"

namespace tensormend::native {
namespace {

/// One stage's rows in a block.
struct Stretch {
  Index start;  ///< In terms of the block's number, as variable 0.
  Index count;
  int64_t capacity = 0;
};

/// The number of blocks, and each stage's rows in one.
std::pair<Index, std::vector<Stretch>> stretches_of(const RowGroup& group, int64_t rows,
                                                    int threads) {
  const Index total = group.stages.back().nest.loop(group.rows.back()).count();
  const bool multiplies = std::ranges::any_of(
      group.stages, [](const Stage& stage) { return stage.product != nullptr; });
  // Whole register tiles are kept, so the blocks may hold more rows than there are.
  const int64_t tile =
      multiplies && rows % RegisterTile::kUsualRows == 0 ? RegisterTile::kUsualRows : 1;
  const auto [blocks, size] =
      total.dynamic() ? even_blocks(total, rows, tile, group.batches.empty() ? threads : 1)
                      : std::pair(ceil_div(total, rows), Index(rows));
  std::vector stretches(
      group.stages.size(),
      Stretch{minimum(Index::variable(0, blocks) * size, total - size), size, rows});
  for (size_t i = group.windows.size(); i-- > 0;) {
    const auto [stride, first, reach] = group.windows[i];
    const auto& [start, count, capacity] = stretches[i + 1];
    stretches[i] = {start * stride + first, (count - 1) * stride + reach,
                    (capacity - 1) * stride + reach};
  }
  return {blocks, stretches};
}

/// Where a nest is, once it is within the shared loop.
struct BlockRow {
  Index block;
  Index row;  ///< Within that.
};

BlockRow put_in_shared_loop(Nest& nest, size_t rows, const Variables& batch, const Index& blocks,
                            const Stretch& stretch) {
  Indices renamed = nest.variables();
  Loop inner{renamed.size()};
  inner.resize(stretch.count);
  const Extents radices = chain(
      each(batch, [&](size_t variable) { return nest.loop(variable).count(); }), Indices{blocks});
  std::erase_if(nest.loops,
                [&](const Loop& loop) { return std::ranges::contains(batch, loop.variable); });
  const auto outer = std::ranges::find(nest.loops, rows, &Loop::variable);
  const Index last = outer->count() - 1;
  outer->resize(radices.product());
  outer->kind = Loop::Kind::Shared;
  const Indices digits = to_digits(outer->index(), radices);
  for (const auto& [variable, digit] : std::views::zip(batch, digits)) renamed[variable] = digit;
  // A row of padding gets the values of the nearest one, and is never read.
  renamed[rows] =
      minimum(maximum(stretch.start.substitute(Indices{digits.back()}) + inner.index(), 0), last);
  nest.loops.insert(outer + 1, inner);
  nest.substitute(renamed);
  return {digits.back(), inner.index()};
}

}  // namespace

std::vector<Nest> in_blocks(const RowGroup& group, int64_t rows, std::vector<Value>& values,
                            int threads, double room) {
  std::vector<Nest> nests(std::from_range, std::views::transform(group.stages, &Stage::nest));
  const auto [blocks, stretches] = stretches_of(group, rows, threads);
  const auto batch_of = [&](size_t i) {
    return group.batches.empty() ? Variables() : group.batches[i];
  };
  std::vector<BlockRow> places;
  for (size_t i = 0; i < nests.size(); ++i)
    places.push_back(
        put_in_shared_loop(nests[i], group.rows[i], batch_of(i), blocks, stretches[i]));
  for (size_t i = 0; i < group.axes.size(); ++i) {
    const Nest& writer = group.stages[i].nest;
    const std::vector batch_axes = each(batch_of(i), [&](size_t variable) {
      return std::ranges::find(writer.store.at, writer.loop(variable).index()) -
             writer.store.at.begin();
    });
    Value block = values[writer.store.buffer];
    block.extents[group.axes[i]] = stretches[i].capacity;
    for (const auto axis : batch_axes) block.extents[axis] = 1;
    block.per_thread = true;
    const Index bytes = block.length() * block.element_bytes() + kAlignment;
    if (group.read_later.contains(writer.store.buffer) ||
        (bytes.dynamic() && std::isfinite(room)) || static_cast<double>(bytes.typical()) > room)
      continue;
    room -= static_cast<double>(bytes.typical());
    values.push_back(std::move(block));
    for (size_t side = i; side < nests.size(); ++side) {
      nests[side].change_accesses([&](Access& access) {
        if (access.buffer != writer.store.buffer) return;
        access.buffer = values.size() - 1;
        for (const auto axis : batch_axes) access.at[axis] = 0;
        Index& row = access.at[group.axes[i]];
        row = side == i || group.windows[i] == RowGroup::Window()
                  ? places[side].row
                  : row - stretches[i].start.substitute(Indices{places[side].block});
      });
    }
  }
  return nests;
}

}  // namespace tensormend::native
