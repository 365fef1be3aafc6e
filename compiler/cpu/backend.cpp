#include "compiler/cpu/backend.h"

#include <algorithm>
#include <ranges>

#include "compiler/cpu/print_c.h"
#include "compiler/cpu/schedules.h"
#include "compiler/ir/register_tile.h"
#include "runtime/cpu/onednn.h"

namespace tensormend::native::cpu {
namespace {

/// Each block reads all weights again, so they must fit the last cache.
constexpr double kMaxWeightBytes = 12e6;
constexpr int64_t kTileRows = RegisterTile::kUsualRows;

/// The size near `wanted` at which the busiest thread has the fewest rows, in whole tiles.
int64_t even_size(int64_t rows, int64_t wanted, int threads) {
  const int64_t most = std::clamp<int64_t>(wanted * 5 / 4, 1, rows);
  const int64_t least = std::clamp<int64_t>(wanted * 3 / 4, 1, most);
  return std::ranges::min(std::views::iota(least, most + 1), {}, [&](int64_t size) {
    const int64_t computed = rows < 4 * kTileRows ? size : ceil_div(size, kTileRows) * kTileRows;
    return std::pair(ceil_div(ceil_div(rows, size), threads) * computed, -size);
  });
}

Shape block_sizes(int64_t rows, double row_bytes, double weight_bytes, int threads) {
  const double all_bytes = row_bytes * static_cast<double>(rows);
  if (all_bytes < kCacheBytes || rows < threads) return {0};
  // Blocks that are too small spend their time on reading the weights.
  const auto fitting = static_cast<int64_t>(kCacheBytes / row_bytes);
  const int64_t likeliest = std::max(
      fitting, weight_bytes < row_bytes ? 1 : (weight_bytes < 2 * kCacheBytes ? 4 : 8) * kTileRows);
  Shape sizes;
  for (const int64_t wanted : {likeliest, likeliest * 2, likeliest / 2}) {
    const int64_t size = even_size(rows, std::min(wanted, ceil_div(rows, threads)), threads);
    if (!std::ranges::contains(sizes, size)) sizes.push_back(size);
  }
  const bool pays =
      weight_bytes < kMaxWeightBytes ? all_bytes > weight_bytes : all_bytes > 4 * kMaxWeightBytes;
  return pays ? chain(sizes, Shape{0}) : Shape{0, sizes.front()};
}

/// Its blocks mostly pay, since they save launches. They are small, so that few rows fill all
/// threads, but a panel is worth reading for several tiles.
Shape stage_graph_sizes(const RowGroup& group, double elements_between) {
  const Nest& last = group.stages.back().nest;
  const int64_t rows = group.row_count();
  const auto fitting =
      static_cast<int64_t>(kCacheBytes * group.all_rows() / (sizeof(float) * elements_between));
  const int64_t likeliest =
      last.factors().empty() ? 8 : std::clamp<int64_t>(fitting / kTileRows, 2, 8) * kTileRows;
  Shape sizes;
  for (const int64_t wanted : {likeliest, likeliest / 2, likeliest * 2}) {
    const int64_t size = last.loop(group.rows.back()).dynamic ? (rows < kTileRows ? rows : wanted)
                         : rows % wanted == 0 || rows > 8 * wanted
                             ? wanted
                             : ceil_div(rows, ceil_div(rows, wanted));
    if (!std::ranges::contains(sizes, size)) sizes.push_back(size);
  }
  return chain(sizes, Shape{0});
}

std::vector<LibraryCall> engines(const LibraryCall& call) {
  return suits_onednn(call) ? std::vector{call} : std::vector<LibraryCall>();
}

void prefetch(Nest& nest, std::span<const Value> values) {
  prefetch_tiles(nest, values);
  prefetch_weights(nest, values);
}

void set_extents(KernelCall& call, const Kernel& kernel) {
  call.extents = each(kernel.parallel_loops(), &Loop::extent);
  call.symbols = each(kernel.symbols(), &Index::typical);
}

Backend deriver(const Isa& isa) {
  return {.target = "cpu",
          .architecture = std::string(isa.name),
          .schedules =
              [](const Nest& nest, std::span<const Value>) {
                return std::vector{in_store_order(nest, kFloat64Lanes)};
              },
          .set_grid = set_extents,
          .float64 = true};
}

}  // namespace

Backend backend(const Isa& isa, int threads) {
  return {.target = "cpu",
          .architecture = std::string(isa.name),
          .threads = threads,
          .schedules =
              [&isa, threads](const Nest& nest, std::span<const Value> values) {
                return schedules_of(nest, values, isa, threads);
              },
          .finish = prefetch,
          .set_grid = set_extents,
          .block_sizes = std::bind_back(block_sizes, threads),
          .stage_graph_sizes = stage_graph_sizes,
          .cached_bytes = 2 * kCacheBytes,
          .library = {.engines = engines},
          .deriver = std::make_shared<Backend>(deriver(isa)),
          .falls_back = true,
          .rates = {.element = 4, .weight = 12, .launch = 3e4, .lanes = isa.lanes},
          // The same arithmetic reaches the same kernel, so a mutant must save some.
          .promising = 0.95,
          .futile_families = {"regroup", "slabs"},
          .evicts = true};
}

}  // namespace tensormend::native::cpu
