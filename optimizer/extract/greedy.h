#pragma once

#include <vector>

#include "base/deadline.h"
#include "optimizer/extract/problem.h"

namespace tensormend {

/// An option for each e-class that has any, with no cycle among them. It ignores sizes.
///
/// Each e-class takes the option whose program costs least, counting shared work once. Then single
/// choices change for as long as the whole gets cheaper. It cannot see that two choices pay only
/// together, as the halves of a split do.
std::vector<size_t> pick_greedily(const ExtractionProblem& problem, const Shrunk& shrunk,
                                  const Deadline& deadline);

}  // namespace tensormend
