#pragma once

#include "mltp/tensor.h"

namespace tensormend::native {

/// What things cost in a plan, in multiply-adds.
struct Rates {
  double element = 0;  ///< For each that a launch writes.
  double weight = 0;
  double launch = 0;
  double viewed_element = 0;  ///< A view is free, unless a library makes it a copy.
  int64_t lanes = 1;          ///< The filters that are computed at once.
};

/// A program's time on a nominal device. It only decides what is measured. Elementwise operators
/// are free, since they are fused.
double estimate(const Rates& rates, const Tensor& program);

}  // namespace tensormend::native
