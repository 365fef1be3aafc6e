#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "mltp/demand.h"
#include "mltp/field.h"
#include "mltp/tensor.h"

// One evaluator over two kinds of number. It computes only what the wanted positions depend on.
// Results are in row-major order of the wanted grid.

namespace tensormend {

/// A variable's elements, by row-major offset.
template <class Number>
using Elements = std::function<Number(int64_t offset)>;
using Bindings = std::function<Elements<double>(const Input& variable)>;

/// In float64. The program has no opaque operator.
std::vector<double> evaluate(const Demand& demand, const Bindings& bindings);
inline std::vector<double> evaluate(const Tensor& program, const Bindings& bindings) {
  return evaluate(demand_for(program, whole(program->shape)), bindings);
}

/// A random point of the field: a hash of the seed, the variable's name and the offset.
Elements<Residue> random_residues(const Input& variable, uint64_t seed);

/// The demanded part of an MLTP at the point that `random_residues` gives.
std::vector<Residue> evaluate_in_field(const Demand& demand, uint64_t seed);

}  // namespace tensormend
