#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimizer/egraph/saturate.h"
#include "optimizer/selection/runners_up.h"

namespace tensormend {

/// What a search has come to. Its proofs hold for any weights.
struct Decision {
  Selection selection;
  std::vector<RunnerUp> runners_up;
  std::vector<Withdrawal> withdrawn;
  StopReason stop_reason = StopReason::Saturated;
  size_t e_nodes = 0;  ///< That the e-graph gained.
  std::vector<std::string> notes;
  /// Something was withdrawn for its rounding, so other weights or data may allow more.
  bool for_these_weights = false;
  int depth = 0;  ///< Of its search. It serves none that is deeper.
};

/// The database's decision for a model's architecture: for all models that differ from it in their
/// weights' values at most, on the same target and under the same options.
class StoredDecision {
 public:
  StoredDecision(const CostCache& costs, bool with_rules, const Measurer& measurer,
                 const Context& context);

  [[nodiscard]] std::optional<Decision> recall() const;
  /// It keeps none that a later search might better, unless the measurer's later runs need it.
  void remember(Decision decision) const;

 private:
  [[nodiscard]] Digest subject_with_weights() const;

  const onnx_io::Import& import_;
  const Feed& inputs_;
  const Measurer& measurer_;
  Database& database_;
  std::string target_;
  int depth_;
  Digest subject_;
};

}  // namespace tensormend
