#include "mltp/verify/splits.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tensormend {
namespace {

/// An index that is affine in the step: slope * step + rest.
struct Line {
  Line(const Index& index, int64_t count)
      : slope(index.coefficient(kStep)),
        rest((index - Index::variable(kStep, count) * slope).range()) {}

  /// Cuts off, one by one, the steps at which the line may lie on either side of `level`.
  void cut_at(int64_t level, int64_t count, std::set<int64_t>& cuts) const {
    const auto crossing = [&](int64_t offset) {
      const int64_t first_across =
          slope > 0 ? ceil_div(level - offset, slope) : floor_div(offset - level, -slope) + 1;
      return std::clamp<int64_t>(first_across, 0, count);
    };
    const auto [first, last] = std::minmax({crossing(rest.min), crossing(rest.max)});
    for (int64_t cut = first; cut <= last && std::ssize(cuts) <= kMaxParts; ++cut) cuts.insert(cut);
  }

  int64_t slope;
  Range rest;
};

Split between(std::set<int64_t> cuts, int64_t count) {
  if (std::ssize(cuts) > kMaxParts) return {};
  cuts.erase(0);
  cuts.insert(count);
  if (cuts.size() == 1) cuts.insert(count / 2);  // loose ranges hid the place, so bisect
  Split parts;
  for (const int64_t cut : cuts) {
    parts.push_back(Progression::between(parts.empty() ? 0 : parts.back().last() + 1, cut - 1));
  }
  return parts;
}

Split by_period(int64_t period, int64_t count) {
  if (std::min(period, count) > kMaxParts) return {};
  Split parts;
  for (int64_t phase = 0; phase < std::min(period, count); ++phase) {
    parts.push_back({.start = phase, .step = period, .count = ceil_div(count - phase, period)});
  }
  return parts;
}

Split split_for_division(const Index& dividend, int64_t divisor, int64_t count) {
  const Line line(dividend, count);
  const int64_t period = divisor / std::gcd(line.slope, divisor);
  const int64_t first = floor_div(dividend.range().min, divisor) + 1;
  const int64_t last = floor_div(dividend.range().max, divisor);
  const int64_t cuts_per_level = ceil_div(line.rest.max - line.rest.min, std::abs(line.slope)) + 1;
  if (period > 1 && std::min(period, count) / cuts_per_level <= last - first + 1) {
    return by_period(period, count);
  }
  if (last - first > kMaxParts) return {};
  std::set<int64_t> cuts;
  for (int64_t level = first; level <= last; ++level) line.cut_at(level * divisor, count, cuts);
  return between(std::move(cuts), count);
}

}  // namespace

Split singletons(int64_t count) { return by_period(count, count); }

Split split_for_index(const Index& index, int64_t count) {
  for (const auto& [coefficient, atom] : index.multiples()) {
    if (atom->kind == Index::Atom::Kind::Variable) continue;
    if (atom->kind == Index::Atom::Kind::Quotient || atom->kind == Index::Atom::Kind::Remainder) {
      if (!atom->left.mentions(kStep)) continue;
      if (!atom->left.is_affine_in(kStep)) return split_for_index(atom->left, count);
      return split_for_division(atom->left, atom->number, count);
    }
    if (!atom->left.mentions(kStep) && !atom->right.mentions(kStep)) continue;
    for (const Index* argument : {&atom->left, &atom->right}) {
      if (!argument->is_affine_in(kStep)) return split_for_index(*argument, count);
    }
    return split_for_condition(atom->left - atom->right, count);
  }
  throw InternalError("the index {} needs no split", index);
}

Split split_for_condition(const Index& index, int64_t count) {
  if (!index.is_affine_in(kStep)) return split_for_index(index, count);
  if (!index.mentions(kStep)) return singletons(count);
  std::set<int64_t> cuts;
  Line(index, count).cut_at(0, count, cuts);
  return between(std::move(cuts), count);
}

}  // namespace tensormend
