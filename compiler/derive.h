#pragma once

#include <optional>
#include <vector>

#include "compiler/lower.h"

// Weights are transformed and packed as a plan or a library loads, so files keep the model's size.

namespace tensormend::native {

/// Kernels that compute a constant. They have an input for each of `leaves`, and one output.
struct Derivation {
  LoweredModule lowered;
  std::vector<Tensor> leaves;
};

/// A program with the same elements in the same order, less any last reshape.
Tensor as_it_lies(const Tensor& constant);

/// Empty for a constant that is stored as it is: a weight, one of literals alone, a product of up
/// to a megabyte, or the result of a function that is not linear.
std::optional<Derivation> derivation_of(const Tensor& constant, ElementType type,
                                        const TypedWeights& weights, const Backend& deriver);

}  // namespace tensormend::native
