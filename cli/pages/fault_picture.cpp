#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "cli/pages/figures.h"

namespace tensormend::cli {
namespace {

constexpr int64_t kMostCells = 96;
constexpr int64_t kPixels = 240;
constexpr int64_t kLeastPixels = 24;

/// One direction of the picture. A shape of under two axes gets axes of extent 1.
struct Axis {
  size_t number = 0;
  int64_t extent = 1;

  [[nodiscard]] int64_t cells() const { return std::clamp<int64_t>(extent, 1, kMostCells); }

  /// The cells that hold a position of the box.
  [[nodiscard]] std::vector<int64_t> touched(const Box& box) const {
    if (number >= box.size()) return {0};
    std::vector<int64_t> found;
    for (int64_t cell = 0; cell < cells(); ++cell) {
      const Progression span =
          Progression::between(cell * extent / cells(), (cell + 1) * extent / cells() - 1);
      if (intersect(span, box[number])) found.push_back(cell);
    }
    return found;
  }
};

/// Down and across. Axes that some box does not fill tell most, and among equals the last do.
std::array<Axis, 2> choose_axes(const Shape& shape, std::span<const Box> boxes) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) axes.push_back({i, shape[i]});
  while (axes.size() < 2) axes.insert(axes.begin(), {shape.size(), 1});
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    const auto cuts = [&](const Box& box) { return box[axis.number].count < axis.extent; };
    return axis.extent <= 1 ? 0 : 1 + static_cast<int>(std::ranges::any_of(boxes, cuts));
  });
  std::array chosen{axes[axes.size() - 2], axes.back()};
  if (shape.size() >= 2) std::ranges::sort(chosen, {}, &Axis::number);
  return chosen;
}

/// As an SVG path, with a rectangle for each run of cells in a row.
std::string outline(std::span<const Box> boxes, const Axis& down, const Axis& across) {
  std::vector rows(down.cells(), std::string(across.cells() + 1, ' '));
  for (const Box& box : boxes) {
    const std::vector<int64_t> columns = across.touched(box);
    for (const int64_t y : down.touched(box)) {
      for (const int64_t x : columns) rows[y][x] = '#';
    }
  }
  std::string path;
  for (size_t y = 0; y < rows.size(); ++y) {
    for (size_t x = 0; (x = rows[y].find('#', x)) != std::string::npos;) {
      const size_t length = rows[y].find(' ', x) - x;
      path += fmt::format("M{} {}h{}v1h-{}z", x, y, length, length);
      x += length;
    }
  }
  return path;
}

std::string caption(const Shape& shape, const Axis& down, const Axis& across) {
  std::string text = fmt::format("Output {}", shape);
  if (shape.size() >= 2)
    text += fmt::format(": axis {} down, {} across", down.number, across.number);
  const bool coarse = down.cells() < down.extent || across.cells() < across.extent;
  return text + (coarse ? ". A cell stands for several positions." : ".");
}

}  // namespace

Html fault_picture(const Shape& shape, std::span<const Box> wrong, std::span<const Box> corrected) {
  if (wrong.empty()) return {};
  const auto [down, across] = choose_axes(shape, wrong);
  const int64_t longer = std::max(down.cells(), across.cells());
  const auto pixels = [&](const Axis& axis) {
    return std::max(kPixels * axis.cells() / longer, kLeastPixels);
  };
  const Html drawing(
      "<svg role='img' aria-label='Wrong and corrected positions' width='{}' height='{}' "
      "viewBox='0 0 {} {}' preserveAspectRatio='none' shape-rendering='crispEdges'>"
      "<path class='mended' d='{}'/><path class='wrong' d='{}'/></svg>",
      pixels(across), pixels(down), across.cells(), down.cells(), outline(corrected, down, across),
      outline(wrong, down, across));
  Html key("<span class='key wrong'></span>wrong, and corrected<br>");
  if (volume(corrected) > volume(wrong)) {
    key += Html("<span class='key mended'></span>right, but computed again<br>");
  }
  return Html("<figure>{}<figcaption>{}{}</figcaption></figure>\n", drawing, key,
              caption(shape, down, across));
}

}  // namespace tensormend::cli
