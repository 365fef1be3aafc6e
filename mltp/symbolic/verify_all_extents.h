#pragma once

#include <functional>

#include "mltp/verify/verify.h"

namespace tensormend {

struct GeneralVerdict {
  Verdict verdict;
  /// If the programs are equal, the least value of each symbol for which that is proved. If they
  /// differ, the values at which they do.
  Binding sizes;
};

using StaticProof = std::function<Verdict(const Tensor&, const Tensor&)>;

/// Decides whether two MLTPs with symbols are equal for all values of those, but for some that are
/// under the typical ones. It takes a `proof` at each of a few sizes that stand for the rest.
GeneralVerdict verify_all_extents(
    const Tensor& a, const Tensor& b,
    const StaticProof& proof = [](const Tensor& x, const Tensor& y) { return verify(x, y); });

}  // namespace tensormend
