#include "compiler/cpu/schedules.h"

#include <algorithm>
#include <ranges>

#include "compiler/cpu/lanes.h"
#include "compiler/cpu/runs.h"
#include "compiler/cpu/spread.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/register_tile.h"
#include "compiler/ir/schedule.h"

namespace tensormend::native::cpu {
namespace {

/// With fewer operations, starting the threads costs more than it saves.
constexpr int64_t kParallelWork = 20'000;
constexpr int64_t kTasksPerThread = 8;
/// A kernel may run on more threads than it is tuned for.
constexpr int kLeastThreads = 4;
constexpr size_t kTilesToTry = 2;

/// Puts the loops in their final order, with those of one iteration first.
void arrange(Nest& nest, const Variables& order, int threads, size_t parallel) {
  std::erase_if(nest.loops, [&](const Loop& loop) {
    return loop.once() && loop.kind == Loop::Kind::Serial &&
           !std::ranges::contains(order, loop.variable);
  });
  reorder(nest, chain(order, loops_of_kind(nest, Loop::Kind::Vector)));
  const bool small = nest.iterations(false) * nest.iterations(true) < kParallelWork;
  if (nest.has(Loop::Kind::Shared) || (small && !nest.has_dynamic_loop())) return;
  int64_t tasks = 1;
  for (size_t i = 0; i < order.size(); ++i) {
    const Loop& loop = nest.loop(order[i]);
    if (loop.reduces || loop.kind != Loop::Kind::Serial) break;
    if (i >= parallel && tasks >= kTasksPerThread * std::max(threads, kLeastThreads)) break;
    tasks *= loop.extent;
    parallelize(nest, loop.variable);
  }
}

bool scatters(const Access& access, const Nest& nest, const Lanes& lanes,
              std::span<const Value> values, const Isa& isa) {
  const Value& value = values[access.buffer];
  return !value.packable() && value.type == ElementType::Float && !nest.integer &&
         spread_of(access, nest.loop(lanes.lane), nest, isa.lanes).kind == Spread::Kind::Scattered;
}

/// If a copy transposes, it unrolls the loop along which its far side lies, so that it moves runs.
void unroll_runs(Nest& nest, const Lanes& lanes, std::span<const Value> values, const Isa& isa) {
  if (nest.has(Loop::Kind::Unrolled) || nest.value->as<Load>() == nullptr) return;
  for (const Access& access : {nest.loads().front(), nest.store}) {
    if (!scatters(access, nest, lanes, values, isa) ||
        !access.at.front().is_affine_in(lanes.lane) ||
        Access{.where = access.where}.mentions(lanes.lane))
      continue;
    for (const size_t variable : outer_loops(nest)) {
      const Loop loop = nest.loop(variable);
      if (!loop.dynamic && access.at.front().is_affine_in(variable) &&
          access.at.front().coefficient(variable) == 1)
        return unroll(nest, split(nest, variable, std::min(loop.extent, isa.lanes)));
    }
  }
}

Nest streamed(Nest nest, const Lanes& lanes, int threads) {
  Variables outer = outer_loops(nest);
  std::erase(outer, lanes.vectors);
  arrange(nest, chain(outer, Variables{lanes.vectors}, loops_of_kind(nest, Loop::Kind::Unrolled)),
          threads, outer.empty() ? 0 : outer.size() - 1);
  return nest;
}

/// A reduction as a matrix product, whatever it really is. Its *panel* is the operand that all rows
/// share: mostly the weights.
class Tiler {
 public:
  Tiler(Nest nest, const Lanes& lanes, std::span<const Value> values, const Isa& isa, int threads)
      : nest_(std::move(nest)), lanes_(lanes), values_(values), isa_(isa), threads_(threads) {
    for (const size_t variable : loops_where(nest_, [](const Loop& loop) {
           return loop.reduces && loop.kind == Loop::Kind::Serial;
         })) {
      split_digits(nest_, variable);
    }
    split_groups();
    find_roles();
    order_reduction();
  }

  [[nodiscard]] std::vector<Nest> schedules() const {
    std::vector<Tile> tiles;
    for (const RegisterTile& size : register_tiles(iterations(rows_), extent(columns_))) {
      for (const bool fused : {false, true}) {
        Tile tile{size, fused};
        if (!fits(tile)) continue;
        tile.cost = cost(tile);
        tiles.push_back(tile);
      }
    }
    std::ranges::stable_sort(tiles, {}, &Tile::cost);
    std::vector<Nest> nests;
    for (Shape widths; const Tile& tile : tiles) {
      if (widths.size() == kTilesToTry || tile.cost > 1.3 * tiles.front().cost) break;
      if (std::ranges::contains(widths, tile.columns)) continue;
      widths.push_back(tile.columns);
      nests.push_back(tiled(tile));
    }
    return nests;
  }

 private:
  struct Tile : RegisterTile {
    bool fused;  ///< All loops over rows are one, so that a tile may span two lines of an image.
    double cost = 0;
  };

  [[nodiscard]] int64_t extent(std::optional<size_t> variable) const {
    return variable ? nest_.loop(*variable).extent : 1;
  }
  [[nodiscard]] int64_t iterations(const Variables& variables) const {
    return element_count(each(variables, [&](size_t variable) { return extent(variable); }));
  }
  [[nodiscard]] int64_t row_count(const Tile& tile) const {
    return tile.fused || rows_.empty() ? iterations(rows_) : extent(rows_.back());
  }

  /// Of all panels together.
  [[nodiscard]] double panel_bytes() const {
    const int64_t width = nest_.loop(lanes_.lane).reduces ? 1 : extent(lanes_.lane);
    return static_cast<double>(sizeof(float) * nest_.iterations(true) * width * extent(columns_) *
                               iterations(batch_));
  }

  /// Whether threads should share the rows, as those of the layers around it do. Each then reads
  /// all panels, but little that another core has written.
  [[nodiscard]] bool goes_by_rows() const {
    return !nest_.has(Loop::Kind::Shared) && !rows_.empty() &&
           panel_bytes() < sizeof(float) * (size_of(values_[data_.buffer].shape()) +
                                            static_cast<double>(nest_.iterations(false)));
  }

  /// Whether the batch is of groups of channels, which lie side by side in each row.
  [[nodiscard]] bool has_groups() const {
    return !batch_.empty() && !rows_.empty() && data_.at.size() == 1 &&
           stride_of(data_, batch_.front(), nest_) < stride_of(data_, rows_.back(), nest_);
  }

  /// Where the lanes follow the data, the filters of one group share it, and so are rows.
  void split_groups() {
    const std::vector<Access> factors = nest_.factors();
    if (factors.empty() || !values_[factors[1].buffer].constant() ||
        factors[1].mentions(lanes_.lane))
      return;
    for (const size_t variable : outer_loops(nest_)) {
      if (factors[0].mentions(variable) && factors[1].mentions(variable))
        split_digits(nest_, variable);
    }
  }

  void find_roles() {
    std::vector<Access> factors = nest_.factors();
    if (!factors.empty() && panel_among(factors, lanes_.lane, values_) == 0)
      std::swap(factors[0], factors[1]);
    if (!factors.empty()) panel_ = factors[1];
    const std::vector<Access> loads = accesses_of(nest_.term);
    if (!loads.empty()) data_ = factors.empty() ? loads.front() : factors[0];
    if (!nest_.loop(lanes_.lane).reduces) columns_ = lanes_.vectors;
    for (const size_t variable : outer_loops(nest_)) {
      if (variable == lanes_.vectors) continue;
      if (!panel_ || !panel_->mentions(variable)) {
        rows_.push_back(variable);
      } else if (!columns_ && !data_.mentions(variable)) {
        columns_ = variable;
      } else {
        batch_.push_back(variable);
      }
    }
    dense_ = panel_ && (!columns_ || !data_.mentions(*columns_));
    if (columns_ == lanes_.vectors && data_.mentions(lanes_.lane)) dense_ = false;
  }

  /// Loops that move a mask go outside, so that the innermost has fixed pointers.
  void order_reduction() {
    reduction_ = loops_where(nest_, [](const Loop& loop) {
      return loop.reduces && loop.kind == Loop::Kind::Serial && !loop.once();
    });
    const bool flat = data_.at.size() == 1;
    const auto moves_pointers = [&](size_t variable) {
      return Access{.where = data_.where}.mentions(variable);
    };
    std::ranges::stable_sort(reduction_, std::greater(), [&](size_t variable) {
      return std::pair(moves_pointers(variable), flat ? stride_of(data_, variable, nest_) : 0);
    });
    int64_t unrolled = 1;
    bool bounded = true;
    for (const size_t variable : std::views::reverse(reduction_)) {
      if (!moves_pointers(variable)) run_ *= extent(variable);
      unrolled *= extent(variable);
      bounded = bounded && !nest_.loop(variable).dynamic;
      if (bounded && unrolled <= (dense_ ? 4 : 9)) unroll(nest_, variable);
    }
    plain_rows_ = true;
    for (size_t i = 1; i < rows_.size(); ++i) {
      plain_rows_ = plain_rows_ && run_on(nest_, rows_[i - 1], rows_[i], values_);
    }
  }

  /// The registers that a term needs if it is not one instruction.
  [[nodiscard]] int64_t temporaries() const {
    if (!nest_.is_dot()) return nest_.term->operands[1]->as<Load>() == nullptr ? 4 : 0;
    if (isa_.without_vnni != nullptr) return 0;
    return nest_.reducer == Reducer::SmallDot ? 1 : 5;
  }

  [[nodiscard]] bool fits(const Tile& tile) const {
    return tile.rows <= row_count(tile) && (!tile.fused || rows_.size() > 1) &&
           (dense_ ? tile.registers() + temporaries() <= isa_.registers
                   : tile.rows * tile.columns <= RegisterTile::kSumsInFlight);
  }

  /// Of storing a tile whose lanes lie apart: an element at a time, or else in runs.
  [[nodiscard]] double cost_of_scattering(const Tile& tile) const {
    constexpr int64_t kMostTerms = 512;  // A longer sum hides it.
    if (nest_.iterations(true) > kMostTerms || !scatters(nest_.store, nest_, lanes_, values_, isa_))
      return 0;
    const Nest nest = tiled(tile);
    int64_t moves = tile.rows * tile.columns;
    for (const Run& run : runs_among({&nest.store, 1}, nest.loops.back(), nest, isa_.lanes))
      moves -= std::ssize(run.members) - (run.stride == std::ssize(run.members) ? 0 : 1);
    return 2 * static_cast<double>(moves * isa_.lanes);
  }

  /// In multiply-adds for each step of the reduction, over all tiles.
  [[nodiscard]] double cost(const Tile& tile) const {
    const auto rows = static_cast<double>(tile.rows);

    const bool scattered_rows = tile.fused && !plain_rows_;
    const double pointers = scattered_rows || !data_.where.always() ? rows : 0;
    double step = tile.step_cost();
    step += (scattered_rows ? 3 : 1.5) * pointers / static_cast<double>(run_);
    step += 0.5 * std::max(pointers - 10, 0.0);
    step += cost_of_scattering(tile) / static_cast<double>(nest_.iterations(true));
    const int64_t tiles = iterations(batch_) * iterations(rows_) / row_count(tile) *
                          tile.count_in(row_count(tile), extent(columns_));
    const int64_t workers = nest_.has(Loop::Kind::Shared) ? 1 : threads_;
    return step * static_cast<double>(ceil_div(tiles, workers)) *
           (tile.fused && plain_rows_ ? 0.99 : 1);
  }

  [[nodiscard]] Nest tiled(const Tile& tile) const {
    Nest nest = nest_;
    Variables rows = rows_;
    for (; tile.fused && rows.size() > 1; rows.pop_back()) {
      fuse(nest, rows[rows.size() - 2], rows.back());
    }
    Variables inner;
    Variables columns;
    if (!rows.empty()) inner.push_back(split(nest, rows.back(), tile.rows));
    if (columns_) inner.push_back(split(nest, columns.emplace_back(*columns_), tile.columns));
    for (const size_t variable : inner) unroll(nest, variable);
    Variables outer = chain(rows, batch_, columns);
    if (dense_ && !(has_groups() && goes_by_rows())) {
      const Variables within = take_block(nest, rows, tile);
      outer = chain(batch_, rows, columns, within);
    }
    arrange(nest, chain(outer, reduction_, inner), threads_,
            dense_ ? outer.size() : rows.size() / 2);
    return nest;
  }

  /// Takes from `rows` the loops that go inside the loop over panels: none if all panels stay in
  /// the cache together, and else as many rows as do.
  Variables take_block(Nest& nest, Variables& rows, const Tile& tile) const {
    const auto bytes = [&](int64_t count) { return static_cast<double>(count * sizeof(float)); };
    const int64_t depth = nest_.iterations(true);
    if (panel_bytes() <= kCacheBytes / 16 * static_cast<double>(iterations(batch_))) return {};
    // The windows of a convolution overlap, so its rows have less data than they read.
    const double row_bytes =
        std::min(bytes(depth), bytes(element_count(values_[data_.buffer].shape())) /
                                   static_cast<double>(iterations(rows_) * iterations(batch_)));
    auto room = static_cast<int64_t>(kCacheBytes / 2 / row_bytes) / tile.rows;
    room = std::max<int64_t>(room, 8);
    if (batch_.empty() && goes_by_rows()) {
      const int64_t tiles =
          element_count(each(rows, [&](size_t variable) { return nest.loop(variable).extent; }));
      room = std::min(room, ceil_div(tiles, threads_));
    }
    Variables within;
    for (; !rows.empty() && nest.loop(rows.back()).count().range().max <= room; rows.pop_back()) {
      room /= nest.loop(rows.back()).count().range().max;
      within.insert(within.begin(), rows.back());
    }
    if (rows.empty() || room < 2) return within;
    const int64_t count = nest.loop(rows.back()).extent;
    if (nest.loop(rows.back()).dynamic)
      return chain(Variables{split_evenly(nest, rows.back(), room)}, within);
    const int64_t factor =
        std::ranges::min(std::views::iota(room / 2, room + 1) | std::views::reverse, {},
                         [&](int64_t size) { return ceil_div(count, size) * size; });
    return chain(Variables{split(nest, rows.back(), factor)}, within);
  }

  Nest nest_;
  Lanes lanes_;
  std::span<const Value> values_;
  const Isa& isa_;
  int threads_;

  Access data_;
  std::optional<Access> panel_;
  bool dense_ = false;  // all columns share the data, as they do not in a depthwise convolution
  bool plain_rows_ = false;
  int64_t run_ = 1;  // the steps for which the data's pointers stay fixed
  std::optional<size_t> columns_;
  Variables rows_;
  Variables batch_;
  Variables reduction_;
};

}  // namespace

std::vector<Nest> schedules_of(const Nest& given, std::span<const Value> values, const Isa& isa,
                               int threads) {
  Nest nest = given;
  if (!nest.term) fuse_runs(nest, values);
  const Lanes lanes = vectorize_digit(nest, vector_digits(nest, values, isa).front(), isa);
  if (nest.term) return Tiler(std::move(nest), lanes, values, isa, threads).schedules();
  unroll_runs(nest, lanes, values, isa);
  return {streamed(std::move(nest), lanes, threads)};
}

Nest in_store_order(Nest nest, int64_t lanes) {
  for (const size_t variable : outer_loops(nest)) split_digits(nest, variable);
  const Variables outer = outer_loops(nest);
  if (!outer.empty())
    vectorize(nest, split(nest, outer.back(), std::min(nest.loop(outer.back()).extent, lanes)));
  const Variables sums = loops_where(nest, &Loop::reduces);
  arrange(nest, chain(outer, sums, loops_of_kind(nest, Loop::Kind::Unrolled)), 1, 0);
  return nest;
}

void prefetch_tiles(Nest& nest, std::span<const Value> values) {
  const Variables loops = loops_where(
      nest, [](const Loop& loop) { return loop.kind <= Loop::Kind::Serial && !loop.once(); });
  if (nest.term || !nest.has(Loop::Kind::Unrolled) || loops.size() < 2) return;
  // The innermost loop is over the channels of one tile.
  const size_t tiles = loops[loops.size() - 2];
  nest.change_accesses([&](Access& access) {
    const Value& value = values[access.buffer];
    if (!value.constant() && !value.per_thread) access.ahead = stride_of(access, tiles, nest);
  });
}

void prefetch_weights(Nest& nest, std::span<const Value> values) {
  const std::vector<Access> factors = nest.factors();
  const auto is_large = [&](const Access& factor) {
    const Value& value = values[factor.buffer];
    return value.constant() && sizeof(float) * size_of(value.shape()) > kCacheBytes / 8;
  };
  const auto weights = std::ranges::find_if(factors, is_large);
  if (weights == factors.end()) return;
  const int64_t line = 64 / values[weights->buffer].element_bytes();
  // The next panel is spread over the steps of the loops that reuse this one.
  Indices start = nest.variables();
  Index step;
  Index steps = 1;
  int64_t fewest_steps = 1;
  int64_t panel = 1;
  for (const Loop& loop : std::views::reverse(nest.loops)) {
    const bool follows = weights->mentions(loop.variable);
    const bool in_tile = loop.kind >= Loop::Kind::Unrolled;
    if (loop.kind == Loop::Kind::Shared || (follows && !loop.reduces && !in_tile)) break;
    start[loop.variable] = 0;
    if (follows) panel *= loop.extent;
    if (loop.kind == Loop::Kind::Vector || (in_tile && !loop.reduces)) continue;
    step = step + loop.index() * steps;
    steps = steps * loop.count();
    fewest_steps *= loop.dynamic ? std::min<int64_t>(loop.extent, 2) : loop.extent;
  }
  if (steps.typical() * line * 2 < panel || panel == element_count(values[weights->buffer].shape()))
    return;
  // Few rows leave few steps, each of which then has to fetch two lines.
  const int64_t lines = panel > fewest_steps * line ? 2 : 1;
  const Index pace = minimum((panel - 1) / steps + 1, lines * line);
  nest.prefetch = {weights->buffer,
                   {weights->at.front().substitute(start) + panel + step * pace},
                   {},
                   (lines - 1) * line};
}

}  // namespace tensormend::native::cpu
