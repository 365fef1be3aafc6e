#include <algorithm>
#include <cmath>
#include <ranges>

#include "cli/pages/figures.h"
#include "cli/words.h"

namespace tensormend::cli {
namespace {

// The plot's area, within a picture of 640 by 280.
constexpr double kPlotLeft = 50;
constexpr double kPlotRight = 630;
constexpr double kPlotTop = 10;
constexpr double kPlotBottom = 235;

/// Of all dynamic inputs. An empty one counts as an element, to have a place on a log scale.
double elements_of(const SizeRace& size) {
  double elements = 0;
  for (const Shape& shape : std::views::values(size.input_shapes)) elements += size_of(shape);
  return std::max(elements, 1.0);
}

/// The least of 1, 2 and 5 times a power of ten that is at least `value`.
double round_step(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double digit : {1, 2, 5}) {
    if (digit * power >= value) return digit * power;
  }
  return 10 * power;
}

std::string_view style_of(const SizeRace& size) { return size.named ? "after" : "before"; }

/// The points are not joined, since a result may change its program between any two.
Html plot_of(std::span<const SizeRace> sizes, double first_elements) {
  constexpr double kMargin = 0.3;  // in doublings
  constexpr int kMostTicks = 8;
  const auto doublings = [&](const SizeRace& size) {
    return std::log2(elements_of(size) / first_elements);
  };
  const double least = doublings(sizes.front()) - kMargin;
  const double most = doublings(sizes.back()) + kMargin;
  double top = 1;
  for (const SizeRace& size : sizes) top = std::max(top, size.race.speedup);
  const double step = round_step(top / 6);
  const int steps = static_cast<int>(std::ceil(1.05 * top / step));
  const auto x = [&](double place) {
    return std::lerp(kPlotLeft, kPlotRight, (place - least) / (most - least));
  };
  const auto y = [&](double speedup) {
    return std::lerp(kPlotBottom, kPlotTop, std::clamp(speedup / (steps * step), 0.0, 1.0));
  };

  Html marks;
  const auto level = [&](std::string_view style, double speedup) {
    marks +=
        Html("<path class='{}' d='M{} {:.1f}H{}'/>\n", style, kPlotLeft, y(speedup), kPlotRight);
  };
  for (int i = 0; i <= steps; ++i) {
    level("grid", i * step);
    marks += Html("<text x='{}' y='{:.1f}' text-anchor='end'>{:g}x</text>\n", kPlotLeft - 8,
                  y(i * step) + 4, i * step);
  }
  const int stride = 1 + static_cast<int>((most - least) / kMostTicks);
  for (int i = static_cast<int>(least / stride) * stride; i <= most; i += stride) {
    marks += Html(
        "<path class='grid' d='M{0:.1f} {1}V{2}'/>"
        "<text x='{0:.1f}' y='{3}' text-anchor='middle'>{4}{5:.0f}</text>\n",
        x(i), kPlotTop, kPlotBottom, kPlotBottom + 17, i < 0 ? "1/" : "", std::exp2(std::abs(i)));
  }
  level("even", 1);
  for (const SizeRace& size : sizes) {
    const auto& [speedup, noise, ms] = size.race;
    marks += Html(
        "<path class='noise' d='M{0:.1f} {1:.1f}V{2:.1f}'/>"
        "<circle class='{3}' cx='{0:.1f}' cy='{4:.1f}' r='5'><title>{5}: "
        "{6:.2f}x</title></circle>\n",
        x(doublings(size)), y(speedup - noise), y(speedup + noise), style_of(size), y(speedup),
        describe_size(size.input_shapes), speedup);
  }
  return Html(
      "<svg class='plot' viewBox='0 0 640 280' role='img' aria-label='Speedup against size'>\n{}"
      "<text x='{}' y='274' text-anchor='middle'>Input elements, as a multiple of the first "
      "size's</text>\n</svg>\n",
      marks, (kPlotLeft + kPlotRight) / 2);
}

Html table_of_sizes(std::span<const SizeRace> sizes) {
  Html rows;
  for (const SizeRace& size : sizes) {
    const auto& [speedup, noise, ms] = size.race;
    rows += Html(
        "<tr><td><span class='key {}'></span>{}</td><td class='number'>{}</td>"
        "<td class='number'>{}</td><td class='number'>{:.2f}x ± {:.2f}</td></tr>\n",
        style_of(size), describe_size(size.input_shapes), milliseconds(ms[0]), milliseconds(ms[1]),
        speedup, noise);
  }
  return Html(
      "<table>\n<tr><th>Size</th><th class='number'>Before</th><th class='number'>After</th>"
      "<th class='number'>Speedup</th></tr>\n{}</table>\n",
      rows);
}

}  // namespace

Html size_chart(std::vector<SizeRace> sizes) {
  if (sizes.size() < 2) return {};
  const double first_elements = elements_of(sizes.front());
  std::ranges::stable_sort(sizes, {}, elements_of);
  return Html(
      "{}<p><span class='key after'></span>Sizes that you named &emsp; "
      "<span class='key before'></span>Others, on random data</p>\n{}",
      plot_of(sizes, first_elements), table_of_sizes(sizes));
}

}  // namespace tensormend::cli
