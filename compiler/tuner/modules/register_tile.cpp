#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/ir/register_tile.h"
#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {
namespace {

/// How strongly the odds favour a tile that promises more.
constexpr double kSharpness = 10;

std::optional<Access> panel_of(const Schedule& schedule) {
  const std::vector<Access> factors = schedule.nest.factors();
  if (factors.empty()) return std::nullopt;
  const Variables lanes = loops_of_kind(schedule.nest, Loop::Kind::Vector);
  const auto lane = lanes.empty() ? std::nullopt : std::optional(lanes.front());
  return factors[panel_among(factors, lane, schedule.values)];
}

/// Fuses some of the innermost, so that a tile may span two lines of an image.
std::optional<size_t> row_loop(Schedule& schedule, Variables rows) {
  if (rows.empty()) return std::nullopt;
  const Shape counts(std::from_range, std::views::iota(int64_t{1}, std::ssize(rows) + 1));
  for (int64_t left = schedule.sampler.choose("fused_rows", counts); left > 1; --left) {
    schedule.fuse(rows[rows.size() - 2], rows.back());
    rows.pop_back();
  }
  return rows.back();
}

/// Those that only the panel follows are the likeliest.
std::optional<size_t> column_loop(Schedule& schedule, const Variables& columns) {
  if (columns.empty()) return std::nullopt;
  std::vector<double> odds;
  for (const size_t variable : columns) {
    const auto follows = [&](const Access& factor) { return factor.mentions(variable); };
    odds.push_back(std::ranges::all_of(schedule.nest.factors(), follows) ? 0.02 : 1);
  }
  return schedule.choose_loop("column_loop", columns, odds);
}

void tile_registers(Schedule& schedule, int64_t registers) {
  if (!schedule.nest.term) return;
  const std::optional<Access> panel = panel_of(schedule);
  Variables rows;
  Variables columns;
  for (const size_t variable : outer_loops(schedule.nest)) {
    (panel && panel->mentions(variable) ? columns : rows).push_back(variable);
  }
  const std::optional<size_t> down = row_loop(schedule, rows);
  const std::optional<size_t> across = column_loop(schedule, columns);
  const int64_t height = down ? schedule.extent(*down) : 1;
  const int64_t width = across ? schedule.extent(*across) : 1;

  // A tile is one number, so that a mutation can change both of its sides.
  Shape tiles;
  std::vector<double> odds;
  for (const RegisterTile& tile : register_tiles(height, width)) {
    if (tile.registers() > registers) continue;
    tiles.push_back(10 * tile.rows + tile.columns);
    const double cost = tile.step_cost() * static_cast<double>(tile.count_in(height, width));
    odds.push_back(std::pow(static_cast<double>(height * width) / cost, kSharpness));
  }
  const int64_t tile = schedule.sampler.choose("registers", tiles, odds);
  for (const auto& [loop, factor] : {std::pair(down, tile / 10), {across, tile % 10}}) {
    if (loop && factor > 1) schedule.mark(schedule.split(*loop, factor), Loop::Kind::Unrolled);
  }
}

}  // namespace

Module register_tile(int64_t registers) { return std::bind_back(tile_registers, registers); }

}  // namespace tensormend::native::tuner
