#pragma once

#include <string>
#include <vector>

#include "mltp/verify/verify.h"

namespace tensormend {

/// One change to a model, as people are told of it.
struct Rewrite {
  /// Whether both make the same change at the same place.
  [[nodiscard]] bool is(const Rewrite& other) const {
    return name == other.name && parameters == other.parameters && nodes == other.nodes &&
           corrected_fraction == other.corrected_fraction;
  }

  std::string name;  ///< Of the family or the rule.
  std::string parameters;
  std::string piece;  ///< Its operators and shapes.
  std::vector<std::string> nodes;
  double wrong_fraction = 0;      ///< Of the output, where the verifier found the mutant wrong.
  double corrected_fraction = 0;  ///< Of the output, where the original still computes it.
  Verdict proof;
  double ms_before = 0;  ///< Of the piece alone.
  double ms_after = 0;
  Shape shape;  ///< Of a mutant's output, in which these boxes lie.
  std::vector<Box> wrong;
  std::vector<Box> corrected;
  /// The shapes of the piece's input for which a mutant is proved, if they are more than one.
  std::string range;
  /// For a rewrite that skips work: how it is proved, and the share of the model's multiplications
  /// that it leaves out, or leaves out for a padded token.
  std::string argument;
  double work_skipped = 0;
};

struct Withdrawal {
  Rewrite rewrite;
  std::string reason;
};

}  // namespace tensormend
