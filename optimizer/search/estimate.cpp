#include "optimizer/search/estimate.h"

#include <algorithm>

#include "onnx_io/export_view.h"

namespace tensormend {
namespace {

// All in units of one multiply-add in a large 2-D convolution.
constexpr double kPerElementMoved = 13;
constexpr double kPerCachedElement = 9;
constexpr double kCachedElements = 1e6;
constexpr double kPerOperator = 4e5;
/// Runtimes have their best kernels for plain 2-D convolutions and for matmuls only.
constexpr double kOtherConvolutions = 1.7;
constexpr double kNarrowGroups = 2.6;
constexpr double kPerScatteredTap = 250;

/// A blocked convolution is shared among threads by rows, and by sets of this many filters.
constexpr int64_t kFiltersInASet = 32;
constexpr int64_t kAnyRecentOpset = 13;

double products(const Node& node) {
  double count = 0;
  for (const Term& term : node.formula) {
    if (term.factors.size() == 2) count += size_of(node.shape) * size_of(term.summed.typical());
  }
  if (const auto* transposed = node.as<ConvTranspose>()) {
    // Each tap of each input element is also added into the result, one at a time.
    const double products = count / size_of(transposed->strides);
    return products * (1 + kPerScatteredTap / static_cast<double>(node.operands[0]->shape[1]));
  }
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return count;
  if (runs_blocked(node)) {
    const bool one_task = node.shape[0] * node.shape[2] == 1 && node.shape[1] <= kFiltersInASet;
    // Its inner loop also wants a few outputs in a row.
    return count * (one_task ? 1.9 : 1) * (node.shape[3] < 3 && node.shape[2] > 1 ? 1.4 : 1);
  }
  return count * (conv->groups > 1 ? kNarrowGroups : kOtherConvolutions);
}

double elements_moved(const Node& node) {
  double count = size_of(node.shape);
  if (const auto* view = node.as<View>())
    return 2 * onnx_io::view_cost(node.operands[0]->shape, *view, kAnyRecentOpset);
  for (const Tensor& operand : node.operands) count += size_of(operand->shape);
  // A batch of matrices is packed on each run, and a single one ahead of time.
  if (node.as<MatMul>() != nullptr && node.operands[1]->shape.size() > 2) {
    count += size_of(node.operands[1]->shape);
  }
  return count;
}

}  // namespace

bool runs_blocked(const Node& node) {
  constexpr int64_t kBlock = 8;
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || node.shape.size() != 4 || !node.operands[1]->constant) return false;
  const int64_t channels = node.operands[1]->shape[1];
  const int64_t filters = node.shape[1] / conv->groups;
  if (conv->groups == 1) return channels < kBlock || channels % 4 == 0;
  return channels * filters == 1 || (channels % kBlock == 0 && filters % kBlock == 0);
}

double work_of(const Node& node) {
  if (node.constant || node.operands.empty()) return 0;
  const bool cached = size_of(node.shape) <= kCachedElements &&
                      std::ranges::none_of(node.operands, [](const Tensor& operand) {
                        return operand->constant && size_of(operand->shape) > kCachedElements;
                      });
  return products(node) + (cached ? kPerCachedElement : kPerElementMoved) * elements_moved(node);
}

double estimate(const Tensor& program) {
  double total = 0;
  for (const Tensor& node : varying_nodes(program)) {
    if (!node->operands.empty()) total += kPerOperator + work_of(*node);
  }
  return total;
}

}  // namespace tensormend
