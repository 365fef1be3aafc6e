#pragma once

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// Properties of the weights of a convolution or matmul. A filter is the set of weights that one
/// output channel sums over.
struct FilterStatistics {
  double max_l1_norm = 0;  ///< Infinite if a weight is not finite.
  bool has_one_signed_filter = false;
  bool is_dyadic = true;  ///< Each weight is a multiple of 2^-12, so sums of integers are exact.
};

/// Returns the statistics of `weights`, which is input `input_index` of the node `product`.
FilterStatistics analyze_filters(const Node& product, size_t input_index, const Array& weights);

}  // namespace tensormend::onnx_io
