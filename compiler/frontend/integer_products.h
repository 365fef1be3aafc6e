#pragma once

#include "compiler/frontend/quantized.h"

// Exact products of bytes. With zero points a and b and n terms, a kernel computes
//
//     sum((x - a) * (w - b)) = sum(x * w) - a * sum(w) - b * (sum(x) - n * a)
//
// in int32. Padding holds a. Instructions take unsigned data and signed weights, so the others are
// moved by 128, and their zero points with them.

namespace tensormend::native {

/// A convolution or a matrix product of bytes, whose weights are constant.
struct IntegerProduct {
  /// Of an integer or QLinear node, or of a float product whose operands are dequantized. Empty
  /// unless the data has one zero point and scale, the weights one for each filter at most, and no
  /// sum can overflow.
  static std::optional<IntegerProduct> of(const onnx_io::Node& node, onnx_io::Import& import,
                                          const Producers& producers);

  Quantized data;
  Quantized weights;  ///< Their `axis` is that of the filters.
  std::optional<Conv> conv;
  /// Otherwise its groups are too narrow for a dot product, and its sums so short that float32
  /// holds them exactly.
  bool has_bundles = true;
};

/// ConvInteger and MatMulInteger. A result that is only cast to float32 has that type already.
std::vector<size_t> integer_product(const OperatorSite& site);
/// QLinearConv and QLinearMatMul.
std::vector<size_t> requantized_product(const OperatorSite& site);
/// Conv, Gemm and MatMul.
size_t dequantized_product(const IntegerProduct& product, const OperatorSite& site);

}  // namespace tensormend::native
