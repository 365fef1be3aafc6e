#include "compiler/estimate.h"

#include <algorithm>
#include <cmath>

namespace tensormend::native {
namespace {

double products_in(const Node& node, int64_t lanes) {
  const Shape& weights = node.operands[1]->shape;
  const bool matmul = node.as<MatMul>() != nullptr;
  const int64_t filters = matmul ? node.shape.back() : node.shape[1];
  const double idle = filters == 1 ? 1
                                   : static_cast<double>(ceil_div(filters, lanes) * lanes) /
                                         static_cast<double>(filters);
  // Groups that are narrower than a register need a permutation for each product.
  const double narrow =
      node.as<Conv>() != nullptr && node.as<Conv>()->groups > 1 && weights[1] < lanes ? 1.3 : 1;
  return size_of(node.shape) * size_of(node.formula.front().summed.typical()) *
         std::min(idle, 2.0) * narrow;
}

}  // namespace

double estimate(const Rates& rates, const Tensor& program) {
  double total = 0;
  for (const Tensor& node : varying_nodes(program)) {
    const double moved = rates.launch + rates.element * size_of(node->shape);
    if (is_product(*node)) {
      // Weights are fetched while others are multiplied, so the longer of the two hides the other.
      total += moved + std::hypot(products_in(*node, rates.lanes),
                                  rates.weight * size_of(node->operands[1]->shape));
    } else if (const auto* matrix =
                   node->as<Transform>() != nullptr ? node->operands[0]->as<Literal>() : nullptr) {
      const auto terms =
          std::ranges::count_if(matrix->values, [](const Rational& r) { return r != 0; });
      total += moved + size_of(node->operands[1]->shape) / static_cast<double>(matrix->shape[1]) *
                           static_cast<double>(terms);
    } else if (node->as<View>() != nullptr) {
      total += rates.viewed_element * size_of(node->shape);
    } else if (!node->formula.empty() && !node->formula.front().summed.empty()) {
      total += moved * (1 + size_of(node->formula.front().summed.typical()));
    }
  }
  return std::max(total, 1.0);
}

}  // namespace tensormend::native
