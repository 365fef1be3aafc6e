#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "optimizer/selection/model_egraph.h"

namespace tensormend {

/// What e-nodes cost within the model, in milliseconds.
///
/// Operators are measured alone, less what only a run alone pays: the start of a run, and the
/// changes of layout around a blocked convolution. Copies and cold weights go by rates that are
/// measured once.
class CostModel {
 public:
  explicit CostModel(CostCache& cache) : cache_(cache) {}

  /// Sets their times from their races and those of their pieces' nodes.
  void appraise(std::vector<Replacement>& replacements, const Deadline& deadline);

  /// Of an e-node outside any replacement. One that is not measured yet costs `optimism` times its
  /// estimate.
  double of(const ENode& node, double optimism);
  [[nodiscard]] bool known(const ENode& node) const;
  /// One whose turn does not come by the deadline stays unknown.
  void measure(std::span<const ENode* const> nodes, const Deadline& deadline);

  /// From the plain layout to the blocked one, or back.
  double reorder_ms(const Shape& shape);
  /// Of a leaf that is a weight, and zero for any other e-node.
  [[nodiscard]] double megabytes_of(const Node& term) const;
  /// The operator of an e-node. For a node of the model that is its lowering, or null.
  [[nodiscard]] const Node* meaning_of(const Node& term) const;
  /// Whether the target keeps a blocked layout between convolutions.
  [[nodiscard]] bool has_layouts() const;

 private:
  struct Rates {
    double run;      // of a model that does nothing
    double element;  // to copy one
    double work;     // for a unit of `estimate`
  };

  const Rates& rates();
  double view_ms(const Node& term);
  double cold_ms(double megabytes);
  double in_context(const Node& meaning, double ms_alone);
  double reorders_within(const Tensor& program);

  static Digest key_of(const Node& term);

  CostCache& cache_;
  std::optional<Rates> rates_;
  std::optional<double> ms_per_cold_megabyte_;
  std::unordered_map<Digest, double> known_;
};

/// Whether a view takes the channels from its source's last axis, or puts its source's channels on
/// its own last axis. The runtime merges such a move into its change of layout.
bool makes_channels_first(const Node& node);
bool makes_channels_last(const Node& node);

}  // namespace tensormend
