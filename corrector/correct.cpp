#include "corrector/correct.h"

#include <algorithm>
#include <array>
#include <limits>

#include "mltp/restrict.h"

namespace tensormend {
namespace {

/// Each region is a copy of the original's operators, and each copy has a fixed cost.
constexpr size_t kMaxRegions = 16;
/// Past this, choosing pairs to join would take longer than it could save.
constexpr size_t kMaxRegionsToJoin = 256;

/// Replaces the two regions whose hull covers the fewest right positions, and all that it touches.
void join_closest(std::vector<Box>& regions) {
  Box joint;
  int64_t least_waste = std::numeric_limits<int64_t>::max();
  for (size_t i = 0; i < regions.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const std::array pair{regions[i], regions[j]};
      Box bounds = hull(pair);
      if (const int64_t waste = element_count(shape_of(bounds)) - volume(pair);
          waste < least_waste) {
        least_waste = waste;
        joint = std::move(bounds);
      }
    }
  }
  while (true) {
    const auto touched = std::ranges::find_if(
        regions, [&](const Box& region) { return intersect(region, joint).has_value(); });
    if (touched == regions.end()) break;
    joint = hull(std::array{joint, *touched});
    regions.erase(touched);
  }
  regions.push_back(std::move(joint));
}

/// Few disjoint boxes that cover `wrong`, and perhaps some right positions.
std::vector<Box> choose_regions(std::span<const Box> wrong) {
  std::vector<Box> regions = merge(wrong);
  if (regions.size() > kMaxRegionsToJoin) return {hull(regions)};
  while (regions.size() > kMaxRegions) join_closest(regions);
  return regions;
}

}  // namespace

double Correction::fraction() const {
  return static_cast<double>(volume(regions)) / static_cast<double>(element_count(program->shape));
}

Correction correct(const Tensor& original, const Tensor& mutant, std::span<const Box> wrong) {
  const std::vector<Box> regions = choose_regions(wrong);
  if (regions.empty()) return {.program = mutant};
  if (volume(regions) == element_count(original->shape)) {
    return {.program = original, .regions = regions};
  }
  std::vector<Tensor> operands{mutant};
  for (const Box& region : regions) operands.push_back(restrict_to(original, region));
  return {.program = make(Patch{regions}, std::move(operands)), .regions = regions};
}

}  // namespace tensormend
