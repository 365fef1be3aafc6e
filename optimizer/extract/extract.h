#pragma once

#include <cstdint>
#include <optional>

#include "base/deadline.h"
#include "optimizer/extract/problem.h"

namespace tensormend {

enum class Extractor : uint8_t { Greedy, Ilp };

struct Extraction {
  Choices choices;
  double cost = 0;
  double bound = 0;  ///< No choice costs less.

  /// The share of the cost that a better choice might save.
  [[nodiscard]] double gap() const { return cost > bound ? 1 - bound / cost : 0; }
};

/// The cheapest choice without a cycle that is found in the time. A shared e-class is paid once.
/// Empty if there is none, or none is found that keeps to the size.
///
/// The integer program starts from the greedy choice, and falls into independent parts at the
/// e-classes that every choice uses.
std::optional<Extraction> extract(const ExtractionProblem& problem, const Deadline& deadline,
                                  Extractor method = Extractor::Ilp);

}  // namespace tensormend
