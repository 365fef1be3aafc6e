#pragma once

#include <span>
#include <vector>

#include "base/deadline.h"
#include "optimizer/extract/problem.h"

namespace tensormend {

struct Landmarks {
  std::vector<std::vector<size_t>> sets;  ///< Every choice without a cycle has an option of each.
  double bound = 0;                       ///< What it must pay for them.
};

/// For the options of `classes`, whose children are among those or are needed anyway.
///
/// Without them the integer program has a weak relaxation: two readers that are each half chosen
/// need only half of their child, so deep work costs next to nothing. Extraction is planning
/// without deletions, and this is the landmark cut of Helmert and Domshlak (ICAPS 2009).
Landmarks find_landmarks(const ExtractionProblem& problem, const Shrunk& shrunk,
                         std::span<const size_t> classes, const Deadline& deadline);

}  // namespace tensormend
