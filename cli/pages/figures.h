#pragma once

#include <array>
#include <span>

#include "cli/pages/html.h"
#include "mltp/box.h"
#include "optimizer/report/report.h"

namespace tensormend::cli {

/// An output seen along two of its axes, with the positions that are wrong, and around them those
/// that are computed again.
Html fault_picture(const Shape& shape, std::span<const Box> wrong, std::span<const Box> corrected);

/// Bars on one scale: in pairs if both sides have the same layers, and else in a table for each.
Html layer_chart(const std::array<std::vector<Layer>, 2>& layers,
                 const std::array<std::string, 2>& sides);

/// The speedup against the size, as a plot and a table. Nothing for fewer than two sizes.
Html size_chart(std::vector<SizeRace> sizes);

}  // namespace tensormend::cli
