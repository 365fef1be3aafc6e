#include "optimizer/reference/rounding_check.h"

#include <algorithm>
#include <cmath>

#include "runtime/measure/distance.h"

namespace tensormend {
namespace {

/// What an output before any rounding step may have.
constexpr double kLeastError = 1e-5;
constexpr int64_t kManyElements = 1000;

}  // namespace

bool RoundingCheck::add(std::span<const Array> actual, std::span<const Array> original,
                        std::span<const Array> unrounded, std::span<const Array> unsaturated) {
  if (actual.size() != original.size() || unrounded.size() != original.size()) return false;
  std::vector<Sums> sums = outputs_;
  sums.resize(original.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    if (!is_floating(original[i].type) || actual[i].type != original[i].type) {
      if (distance(actual.subspan(i, 1), original.subspan(i, 1)).norm != 0) return false;
      continue;
    }
    std::array<double, 2> norms{};
    for (const size_t side : {0, 1}) {
      const Array result = (side == 0 ? original : actual)[i].as(unrounded[i].type);
      const Distance error = distance({&result, 1}, unrounded.subspan(i, 1));
      if (!std::isfinite(error.norm)) return false;
      sums[i].norms[side] += norms[side] = error.norm;
      sums[i].peaks[side] += error.peak;
    }
    // One sample's rounding must not excuse another's error.
    if (original[i].size() >= kManyElements && norms[1] > 2 * norms[0] + kLeastError) return false;
    if (!unsaturated.empty()) {
      const double norm = distance(unsaturated.subspan(i, 1), unrounded.subspan(i, 1)).norm;
      sums[i].expected_norm += std::min(norm, norms[0]);
    }
    sums[i].elements += static_cast<double>(original[i].size());
  }
  outputs_ = std::move(sums);
  ++samples_;
  return true;
}

bool RoundingCheck::passes() const {
  constexpr double kMostRatio = 1.2;
  constexpr double kDeviations = 4;
  const double floor = kLeastError * samples_;
  return std::ranges::all_of(outputs_, [&](const Sums& sums) {
    const double ratio = kMostRatio + kDeviations / std::sqrt(std::max(sums.elements, 1.0));
    return sums.norms[1] <= ratio * sums.norms[0] + floor &&
           sums.expected_norm <= ratio * sums.norms[1] + floor &&
           sums.peaks[1] <= 2 * ratio * sums.peaks[0] + 10 * floor;
  });
}

std::array<double, 2> RoundingCheck::means() const {
  std::array<double, 2> worst{};
  for (const Sums& sums : outputs_) {
    for (const size_t side : {0, 1})
      worst[side] = std::max(worst[side], sums.norms[side] / samples_);
  }
  return worst;
}

}  // namespace tensormend
