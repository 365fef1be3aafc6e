#pragma once

#include <optional>
#include <unordered_map>

#include "optimizer/rules/symbolic.h"

namespace tensormend {

/// For the results of some pointwise functions, another that is known to be the same.
using SameAtoms = std::unordered_map<Digest, Digest>;

/// A condition that can be met exactly at those extents at which two programs of one shape differ
/// as polynomials. The results of pointwise functions count as variables.
///
/// Each side is a sum of products of elements. The condition says that, at some output position,
/// some product of elements has different coefficients on the two sides. It has no quantifier,
/// since the elements' positions determine the summation indices. Empty where they do not, and
/// where there are too many products.
std::optional<Expr> coefficients_differ(const SymbolicTensor& a, const SymbolicTensor& b,
                                        const SameAtoms& same = {});

}  // namespace tensormend
