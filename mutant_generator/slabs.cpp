#include "mutant_generator/slabs.h"

#include <algorithm>
#include <set>

#include "mltp/restrict.h"

namespace tensormend {
namespace {

constexpr int64_t kMaxSlabs = 32;

/// The elements of the largest tensor that a program computes on the way.
int64_t peak_of(const Tensor& program) {
  int64_t peak = 0;
  for (const Tensor& node : varying_nodes(program)) {
    if (!node->operands.empty()) peak = std::max(peak, element_count(node->shape));
  }
  return peak;
}

/// About `count` stretches of an axis. They keep to the digits of `index`, by which the axis is
/// read, so that each is a box of the result.
std::vector<Progression> cut_axis(int64_t extent, const Index& index, int64_t count) {
  int64_t unit = 1;
  int64_t block = extent;
  for (const auto& [coefficient, atom] : index.multiples()) {
    if (coefficient * count <= extent) {
      unit = std::max(unit, coefficient);
    } else if (extent % coefficient == 0) {
      block = std::min(block, coefficient);
    }
  }
  if (block % unit != 0) return {};
  const int64_t units = block / unit;
  const int64_t cuts = std::clamp<int64_t>((count * block + extent / 2) / extent, 1, units);
  std::vector<Progression> stretches;
  for (int64_t start = 0; start < extent; start += block) {
    for (int64_t i = 0; i < cuts; ++i) {
      stretches.push_back(Progression::between(start + i * units / cuts * unit,
                                               start + (i + 1) * units / cuts * unit - 1));
    }
  }
  return stretches;
}

}  // namespace

std::vector<Mutant> slabs(const Tensor& piece) {
  const View* last = piece->as<View>();
  if (last == nullptr || piece->operands[0]->shape.size() < 2 ||
      piece->operands[0]->as<Concat>() != nullptr)
    return {};
  const Tensor& inner = piece->operands[0];
  const size_t axis = inner->shape.size() - 2;
  const auto slab = [&](const Progression& rows) {
    Box box = whole(inner->shape);
    box[axis] = rows;
    return restrict_to(inner, box);
  };
  const int64_t peak = peak_of(inner);
  std::vector<Mutant> mutants;
  std::set<size_t> counts{0, 1};
  // Floats that fit in one core's cache, and in a share of the last level.
  for (const int64_t room : {200'000, 450'000, 1'000'000}) {
    const std::vector<Progression> stretches =
        cut_axis(inner->shape[axis], last->at[axis], std::min(ceil_div(peak, room), kMaxSlabs));
    if (!counts.insert(stretches.size()).second || 3 * peak_of(slab(stretches.front())) > 2 * peak)
      continue;
    std::vector<Tensor> parts;
    for (const Progression& rows : stretches) parts.push_back(slab(rows));
    mutants.push_back({.parameters = fmt::format("{} slabs", parts.size()),
                       .program = make(*last, {make(Concat{static_cast<int64_t>(axis)}, parts)})});
  }
  return mutants;
}

}  // namespace tensormend
