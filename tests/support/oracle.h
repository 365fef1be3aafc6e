#pragma once

#include <vector>

#include "mltp/field.h"
#include "mltp/tensor.h"

namespace tensormend::test {

/// Every element of an MLTP at a random point, by the plainest loops over its formulas. It shares
/// no code with the evaluator's clusters, demands and layouts.
std::vector<Residue> exhaustively(const Tensor& program, uint64_t seed = 99);

std::vector<Position> wrong_positions(const Tensor& a, const Tensor& b);

}  // namespace tensormend::test
