#pragma once

#include <vector>

#include "corrector/correct.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/generator.h"
#include "optimizer/context.h"
#include "optimizer/search/cost_cache.h"
#include "optimizer/search/pieces.h"

namespace tensormend {

/// A mutant that has been raced against its piece, verified, and corrected if need be.
struct ProvedMutant {
  Mutant mutant;
  Correction correction;
  std::vector<Box> wrong;  ///< Where the mutant alone is.
  Race race;
  Verdict proof;  ///< Of the corrected program. It is *equal*.

  [[nodiscard]] double wrong_fraction() const;
};

/// What the search has found for a group of like pieces.
struct PieceMutants {
  PieceGroup group;
  size_t proposed = 0;
  size_t raced = 0;
  bool cut_short = false;             ///< Time ran out before all that looked promising had a turn.
  std::vector<ProvedMutant> fastest;  ///< A few, in that order.
};

/// Generates, races, verifies and corrects, for all pieces in the same few rounds. A
/// mutant is raced only if it might save a noticeable share of the whole model's time. The
/// weightiest pieces come first, and those without a mutant are left out.
std::vector<PieceMutants> search_mutants(std::vector<PieceGroup> groups, CostCache& costs,
                                         const Context& context);

}  // namespace tensormend
