#pragma once

#include <optional>

#include "optimizer/selection/search_space.h"
#include "optimizer/target.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

/// A result, and the decision less what was withdrawn on the way to it.
struct Validated {
  Decision decision;
  Delivery delivery;
};

/// The validator's say on selections, for one model and target. Nothing else withdraws a rewrite.
/// It refers to its arguments.
class Validation {
 public:
  Validation(const Prepared& prepared, const Target& target, Validator& validator,
             const Measurer& measurer, const Context& context);

  /// The search among whole models. Its selection is empty if none beats the model without
  /// rewrites.
  ///
  /// A piece that wins alone can lose in its model, where the runtime fuses its neighbours and
  /// keeps its own layout between them. So there is a selection for each of the target's margins.
  /// Each is checked in floating point, piece by piece and as a whole, and raced against the best
  /// so far. Where whole models cannot be raced now, one is taken on its pieces' checks alone.
  Finalist select(SearchSpace& space, std::span<const PieceMutants> mutants);

  Validated deliver(Finalist finalist);
  /// Delivers an earlier search's decision. Empty if it does not hold for these weights or today's
  /// machine, so that a search should find another.
  std::optional<Validated> replay(Decision decision);

 private:
  class Heats;

  const Prepared& prepared_;
  const Target& target_;
  Validator& validator_;
  const Measurer& measurer_;
  Context context_;
  onnx_io::DerivedWeights weights_;
};

}  // namespace tensormend
