#include "optimizer/targets/break_even.h"

#include <algorithm>
#include <cmath>

#include "mltp/build.h"
#include "onnx_io/size_guard.h"
#include "onnx_io/symbolic_import.h"

namespace tensormend {
namespace {

/// A mutant may win by its kernels and not by its arithmetic. It stays until its share of the
/// original's cost has grown by this factor, or by most of its measured speedup.
constexpr double kLeastLeeway = 1.15;
constexpr double kTrustedShareOfSpeedup = 0.8;

Index cost_of(const Overheads& overheads, const Tensor& program) {
  Index cost;
  for (const Tensor& node : varying_nodes(program)) {
    if (node->operands.empty()) continue;
    cost = cost + overheads.per_operator + overheads.per_element * node->extents.product();
    if (!is_product(*node) || !node->operands[1]->constant) continue;
    cost = cost + node->extents.product() * node->formula.front().summed.product() +
           overheads.per_weight * element_count(node->operands[1]->shape);
  }
  return cost;
}

}  // namespace

Mask past_break_even(const Overheads& overheads, const onnx_io::Import& import,
                     std::span<const NamedTensor> mutants, double measured_speedup) {
  if (!import.dynamic()) return {};
  Index before;
  Index after;
  for (const auto& [name, mutant] : mutants) {
    Mask proved;
    after = after + cost_of(overheads, in_place_of(import, name, mutant, proved));
    for (const size_t i : onnx_io::find_replaced_nodes(import, {name, mutant}))
      before = before + cost_of(overheads, import.lowerings[i]);
  }
  if (before.typical() == 0) return {};
  const double share = static_cast<double>(after.typical()) / static_cast<double>(before.typical());
  const double leeway = std::max(kLeastLeeway, kTrustedShareOfSpeedup * measured_speedup);
  const auto percent = static_cast<int64_t>(std::ceil(100 * std::max(leeway * share, 1.0)));
  return Mask().require(before * percent - after * 100);
}

}  // namespace tensormend
