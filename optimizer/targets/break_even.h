#pragma once

#include <span>

#include "onnx_io/import.h"

namespace tensormend {

/// What a runtime spends besides multiplying, in multiply-adds.
struct Overheads {
  int64_t per_weight = 0;
  int64_t per_operator = 0;
  int64_t per_element = 0;  ///< Of each operator's result.
};

/// Generated kernels fuse what lies between their products.
inline constexpr Overheads kKernelOverheads{.per_weight = 12};
/// Each operator of a dynamic mutant comes with small ones that compute its shapes.
inline constexpr Overheads kOrtOverheads{
    .per_weight = 26, .per_operator = 1'000'000, .per_element = 18};

/// The sizes of a dynamic model at which mutants that have won at the typical ones are worth
/// running. Most read more weights to multiply less, and round their rows up to whole tiles, so on
/// few rows the original is faster. It holds at the typical sizes, and for any static model.
Mask past_break_even(const Overheads& overheads, const onnx_io::Import& import,
                     std::span<const NamedTensor> mutants, double measured_speedup = 1);

}  // namespace tensormend
