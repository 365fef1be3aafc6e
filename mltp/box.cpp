#include "mltp/box.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tensormend {
namespace {

/// Sorted coordinates as runs of neighbours.
std::vector<Progression> as_runs(std::span<const int64_t> sorted) {
  std::vector<Progression> runs;
  for (const int64_t x : sorted) {
    if (!runs.empty() && runs.back().last() + 1 == x) {
      ++runs.back().count;
    } else {
      runs.push_back({.start = x});
    }
  }
  return runs;
}

/// Sorted coordinates as progressions with the given step.
std::vector<Progression> as_periodic(std::span<const int64_t> sorted, int64_t step) {
  std::vector<Progression> progressions;
  for (const int64_t x : sorted) {
    if (std::ranges::binary_search(sorted, x - step)) continue;
    int64_t count = 1;
    while (std::ranges::binary_search(sorted, x + count * step)) ++count;
    progressions.push_back({.start = x, .step = count == 1 ? 1 : step, .count = count});
  }
  return progressions;
}

std::vector<Progression> as_progressions(std::span<const int64_t> sorted) {
  std::vector<Progression> runs = as_runs(sorted);
  // Two runs are opposite borders. Joined, they would drag the whole interior into a correction.
  if (runs.size() <= 2) return runs;
  const size_t middle = runs.size() / 2;
  std::vector<Progression> periodic =
      as_periodic(sorted, runs[middle + 1].start - runs[middle].start);
  return periodic.size() < runs.size() ? periodic : runs;
}

/// Merges the parts of `boxes` from `axis` on. Coordinates with equal cross-sections go together.
std::vector<Box> merge_from(const std::vector<const Box*>& boxes, size_t axis) {
  if (axis == boxes.front()->size()) return {Box{}};
  std::map<Progression, std::vector<const Box*>> by_progression;
  for (const Box* box : boxes) by_progression[(*box)[axis]].push_back(box);
  if (by_progression.size() == 1 && by_progression.begin()->first.step == 1) {
    std::vector<Box> section = merge_from(boxes, axis + 1);
    for (Box& box : section) box.insert(box.begin(), by_progression.begin()->first);
    return section;
  }

  std::map<int64_t, std::vector<const std::vector<const Box*>*>> groups_at;
  for (const auto& [progression, group] : by_progression) {
    for (int64_t i = 0; i < progression.count; ++i) groups_at[progression.at(i)].push_back(&group);
  }
  std::map<std::vector<const std::vector<const Box*>*>, std::vector<int64_t>*> known;
  std::map<std::vector<Box>, std::vector<int64_t>> by_section;
  for (const auto& [x, groups] : groups_at) {
    std::vector<int64_t>*& alike = known[groups];
    if (alike == nullptr) {
      std::vector<const Box*> crossing;
      for (const auto* group : groups) {
        crossing.insert(crossing.end(), group->begin(), group->end());
      }
      alike = &by_section[merge_from(crossing, axis + 1)];
    }
    alike->push_back(x);
  }

  std::vector<Box> merged;
  for (const auto& [section, xs] : by_section) {
    for (const Progression& progression : as_progressions(xs)) {
      for (const Box& rest : section) merged.push_back(chain(Box{progression}, rest));
    }
  }
  std::ranges::sort(merged);
  return merged;
}

}  // namespace

PlainText format_as(const Progression& progression) {
  if (progression.count == 1) return {fmt::to_string(progression.start)};
  const std::string bounds = fmt::format("{}:{}", progression.start, progression.last() + 1);
  return {progression.step == 1 ? bounds : fmt::format("{}:{}", bounds, progression.step)};
}

Box whole(std::span<const int64_t> shape) {
  Box box;
  for (const int64_t extent : shape) box.push_back({.count = extent});
  return box;
}

Shape shape_of(const Box& box) { return each(box, &Progression::count); }

int64_t volume(std::span<const Box> disjoint) {
  int64_t sum = 0;
  for (const Box& box : disjoint) sum += element_count(shape_of(box));
  return sum;
}

bool contains(const Box& box, std::span<const int64_t> position) {
  return std::ranges::equal(box, position, &Progression::contains);
}

Indices positions_in(const Box& box) {
  Indices indices = coordinates(shape_of(box));
  for (size_t axis = 0; axis < box.size(); ++axis) {
    indices[axis] = indices[axis] * box[axis].step + box[axis].start;
  }
  return indices;
}

std::optional<Progression> intersect(const Progression& a, const Progression& b) {
  const int64_t step = std::lcm(a.step, b.step);
  const int64_t last = std::min(a.last(), b.last());
  const int64_t first = a.at(std::max<int64_t>(0, ceil_div(b.start - a.start, a.step)));
  for (int64_t x = first; x <= last && x < first + step; x += a.step) {
    if (!b.contains(x)) continue;
    const int64_t count = (last - x) / step + 1;
    return Progression{.start = x, .step = count == 1 ? 1 : step, .count = count};
  }
  return std::nullopt;
}

std::optional<Box> intersect(const Box& a, const Box& b) {
  Box common;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const auto progression = intersect(a[axis], b[axis]);
    if (!progression) return std::nullopt;
    common.push_back(*progression);
  }
  return common;
}

Box hull(std::span<const Box> boxes) {
  Box bounds = boxes.front();
  for (const Box& box : boxes) {
    for (size_t axis = 0; axis < box.size(); ++axis) {
      bounds[axis] = Progression::between(std::min(bounds[axis].start, box[axis].start),
                                          std::max(bounds[axis].last(), box[axis].last()));
    }
  }
  return bounds;
}

std::vector<Box> merge(std::span<const Box> boxes) {
  std::vector<const Box*> all;
  for (const Box& box : boxes) all.push_back(&box);
  return all.empty() ? std::vector<Box>{} : merge_from(all, 0);
}

}  // namespace tensormend
