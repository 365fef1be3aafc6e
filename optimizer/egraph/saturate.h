#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/deadline.h"
#include "mltp/verify/verify.h"
#include "optimizer/egraph/rule.h"

namespace tensormend {

enum class StopReason : uint8_t { Saturated, RoundLimit, NodeLimit, TimeLimit };

std::string_view format_as(StopReason reason);

struct SaturationLimits {
  /// Rules apply only where one of the matched e-nodes has at least this number.
  NodeId first_new = 0;
  int rounds = 8;
  /// Equations with several results square the e-graph's size each time, so they get fewer rounds.
  int merging_rounds = 2;
  size_t new_nodes = 20'000;
  /// A rule with more matches in a round than this, and than the e-graph has e-nodes, sits out.
  /// Each time, its pause and its limit double.
  size_t matches = 1'000;
  Deadline deadline{1e9};
};

/// One use of a rule that changed the e-graph.
struct Application {
  std::string rule;
  Match match;
  std::vector<ClassId> roots;
  std::vector<NodeId> made;
  Verdict proof;
};

struct Saturation {
  StopReason stop_reason = StopReason::Saturated;
  std::vector<Application> applications;
  std::set<std::string> unproved;  ///< The rules of which the verifier refused an instance.
};

using Verifier = std::function<Verdict(const Tensor&, const Tensor&)>;

/// Applies rules until none adds anything or a limit is met. Each linear instance enters the
/// e-graph only if `verifier` finds its two sides equal, at their actual shapes.
Saturation saturate(EGraph& graph, std::span<const Rule> rules, const SaturationLimits& limits,
                    const Verifier& verifier);

}  // namespace tensormend
