#pragma once

#include <optional>
#include <vector>

#include "base/deadline.h"
#include "optimizer/extract/problem.h"

namespace tensormend {

struct IlpResult {
  std::optional<Choices> choices;  ///< Empty if each one found in the time had a cycle.
  double bound = 0;
};

/// Extraction as an integer program: a binary for each option, one option for each e-class in use,
/// and an e-class in use for each child of a chosen option. `start` has an option for each e-class.
///
/// Most choices have no cycle and keep to the size, so those constraints are added only once a
/// solution breaks them.
IlpResult solve_ilp(const ExtractionProblem& problem, const Shrunk& shrunk,
                    const std::vector<size_t>& start, const Deadline& deadline);

}  // namespace tensormend
