#include "onnx_io/filter_statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tensormend::onnx_io {
namespace {

constexpr float kDyadicScale = 0x1p12F;

/// Returns the axis of the weights that enumerates the filters. It is negative for a single filter.
int64_t find_filter_axis(const Node& product, size_t input_index, int64_t rank) {
  if (product.op_type == "Conv") return 0;
  if (product.op_type == "ConvTranspose") return std::min<int64_t>(1, rank - 1);
  if (rank < 2) return -1;
  const bool is_transposed = product.get<int64_t>(input_index == 0 ? "transA" : "transB") != 0;
  return rank - ((input_index == 0) == is_transposed ? 1 : 2);
}

}  // namespace

FilterStatistics analyze_filters(const Node& product, size_t input_index, const Array& weights) {
  const Array floats = weights.as(ElementType::Float);
  if (floats.size() == 0) return {};
  const int64_t axis = find_filter_axis(product, input_index, std::ssize(floats.shape));
  const int64_t run_length = axis < 0 ? floats.size() : strides_of(floats.shape)[axis];
  struct Sums {
    double positive = 0;
    double negative = 0;
  };
  std::vector<Sums> filters(axis < 0 ? 1 : floats.shape[axis]);
  FilterStatistics statistics;
  for (size_t offset = 0; offset < floats.bytes.size();) {
    for (Sums& sums : filters) {
      for (int64_t i = 0; i < run_length; ++i, offset += sizeof(float)) {
        float weight = 0;
        std::memcpy(&weight, &floats.bytes[offset], sizeof(float));
        sums.positive += std::max(weight, 0.0F);
        sums.negative -= std::min(weight, 0.0F);
        statistics.is_dyadic =
            statistics.is_dyadic && std::floor(weight * kDyadicScale) == weight * kDyadicScale;
      }
    }
  }
  for (const auto& [positive, negative] : filters) {
    const double norm = positive + negative;
    statistics.max_l1_norm = std::max(statistics.max_l1_norm, std::isnan(norm) ? HUGE_VAL : norm);
    statistics.has_one_signed_filter |= (positive == 0) != (negative == 0);
  }
  return statistics;
}

}  // namespace tensormend::onnx_io
