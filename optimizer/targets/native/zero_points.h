#pragma once

#include "onnx_io/import.h"
#include "optimizer/search/prover.h"

namespace tensormend::native {

/// An integer kernel multiplies its operands as they are stored, which is a mutant of the product
/// of `x - a` and `w - b`. This is that mutant with its correction, for the `product` of a variable
/// and a weight. With `fills_padding`, a convolution's padding holds `a`, as a kernel's does.
Tensor with_zero_points_corrected(const Tensor& product, bool fills_padding = true);
/// What that must be equal to.
Tensor with_zero_points(const Tensor& product);

/// Proves that for the window of each integer product, and leaves to ONNX Runtime any for which it
/// cannot. Returns a note on it, if there are such products.
std::vector<std::string> prove_zero_points(onnx_io::Import& import, const Prover& prove);

}  // namespace tensormend::native
