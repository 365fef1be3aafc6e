#include <algorithm>
#include <numeric>
#include <ranges>

#include "cli/pages/figures.h"
#include "cli/words.h"

namespace tensormend::cli {
namespace {

constexpr size_t kMostRows = 200;
constexpr std::array kStyles{"before", "after"};

struct Column {
  std::span<const Layer> layers;
  std::string_view side;
  std::string_view style;
};

/// All in their order, or of very many the slowest.
std::vector<size_t> rows_to_show(std::span<const Column> columns) {
  std::vector<size_t> rows(columns.front().layers.size());
  std::ranges::iota(rows, 0);
  std::ranges::stable_sort(rows, std::greater(), [&](size_t row) {
    return std::max(columns.front().layers[row].ms, columns.back().layers[row].ms);
  });
  if (rows.size() > kMostRows) rows.erase(rows.begin() + kMostRows, rows.end());
  std::ranges::sort(rows);
  return rows;
}

Html row_of(std::span<const Column> columns, size_t row, double full_ms) {
  const Layer& first = columns.front().layers[row];
  const Layer& last = columns.back().layers[row];
  Html operators("<small>{}</small>", first.operators);
  if (last.operators != first.operators) operators += Html("<small>→ {}</small>", last.operators);
  Html times;
  Html bars;
  for (const auto& [layers, side, style] : columns) {
    times += Html("<td class='number'>{}</td>", milliseconds(layers[row].ms));
    bars +=
        Html("<div class='{}' style='width:{:.1f}%'></div>", style, 100 * layers[row].ms / full_ms);
  }
  return Html("<tr><td>{}{}</td>{}<td class='bars'>{}</td></tr>\n", first.name, operators, times,
              bars);
}

Html table_of(std::span<const Column> columns, double full_ms) {
  const size_t count = columns.front().layers.size();
  if (count == 0) return {};
  Html heads;
  Html sums;
  for (const auto& [layers, side, style] : columns) {
    heads += Html("<th class='number'><span class='key {}'></span>{}</th>", style, side);
    const double ms =
        std::ranges::fold_left(layers | std::views::transform(&Layer::ms), 0.0, std::plus());
    sums += Html("<td class='number'>{}</td>", milliseconds(ms));
  }
  Html rows;
  for (const size_t row : rows_to_show(columns)) rows += row_of(columns, row, full_ms);
  const std::string all =
      count > kMostRows ? fmt::format("All {}, of which the slowest {} are shown", count, kMostRows)
                        : "All";
  return Html(
      "<table>\n<tr><th>Layer</th>{}<th></th></tr>\n{}<tr><td>{}</td>{}<td></td></tr>\n</table>\n",
      heads, rows, all, sums);
}

}  // namespace

Html layer_chart(const std::array<std::vector<Layer>, 2>& layers,
                 const std::array<std::string, 2>& sides) {
  const std::array columns{Column{layers[0], sides[0], kStyles[0]},
                           Column{layers[1], sides[1], kStyles[1]}};
  double full_ms = 1e-6;
  for (const Layer& layer : std::views::join(layers)) full_ms = std::max(full_ms, layer.ms);
  if (std::ranges::equal(layers[0], layers[1], {}, &Layer::name, &Layer::name)) {
    return table_of(columns, full_ms);
  }
  Html tables;
  for (const Column& column : columns) tables += table_of({&column, 1}, full_ms);
  return tables;
}

}  // namespace tensormend::cli
