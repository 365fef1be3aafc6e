#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "optimizer/egraph/saturate.h"
#include "optimizer/selection/selection.h"

namespace tensormend {

/// Whether an operator of a replacement's program is a view at one of its two ends.
bool is_end_view(const Node& term, const Replacement& replacement);

/// The e-graph of a model as it grows: each node as it came, its lowering, replacements, and what
/// rules make of those. It is a value, so a search can branch from it.
///
/// A replacement's price is for the whole of it, so its inside is sealed against the rules, and its
/// last operator, the *head*, stands for it.
struct ModelEGraph {
  explicit ModelEGraph(const onnx_io::Import& model);

  /// False if it adds nothing, or would add more than `room` e-nodes.
  bool add(const Replacement& replacement, size_t index, size_t room);
  /// False if they change nothing. Rules that `tidy` only move views about, and are not reported.
  bool run(std::span<const Rule> rules, bool tidy, SaturationLimits limits,
           const Verifier& verifier);

  /// The last e-node of each lowering that would run no faster than its node: one of which no rule
  /// has rewritten a part.
  [[nodiscard]] std::set<NodeId> idle_lowerings() const;
  /// Where a choice may replace or drop a node of the model.
  [[nodiscard]] std::set<ClassId> contested() const;

  const onnx_io::Import* import;
  EGraph graph;
  std::map<std::string, ClassId> classes;  ///< Of the model's values.
  std::vector<ClassId> roots;
  std::vector<std::vector<NodeId>> lowerings;  ///< The operators of each, operands first.
  NodeId first_new = 0;                        ///< After the model's own.

  std::unordered_map<NodeId, size_t> heads;
  std::vector<Application> rewrites;
  std::vector<Application> tidyings;
  std::set<std::string> unproved;  ///< Rules of which the verifier refused an instance.
  StopReason stop_reason = StopReason::Saturated;

 private:
  ClassId class_of(const std::string& value);
  std::vector<NodeId> add_program(const Tensor& program);
};

}  // namespace tensormend
