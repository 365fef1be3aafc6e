#pragma once

#include <optional>
#include <set>
#include <span>
#include <unordered_map>

#include "optimizer/extract/extract.h"
#include "optimizer/search/prover.h"
#include "optimizer/selection/cost_model.h"

namespace tensormend {

/// The programs that equal a model, in an e-graph that has grown by saturation or by tree search.
class SearchSpace {
 public:
  /// Exact rules are used only `with_rules`, since nothing but a run of the whole model checks
  /// their rounding and their gain.
  SearchSpace(std::span<const PieceMutants> mutants, bool with_rules, CostCache& cache,
              const Context& context);

  [[nodiscard]] StopReason stop_reason() const { return egraph_.stop_reason; }
  /// The e-nodes that the e-graph has gained.
  [[nodiscard]] size_t gained() const { return egraph_.graph.size() - egraph_.first_new; }

  /// The cheapest program, if each mutant is charged `margin` times its piece's time extra. What
  /// has no price yet gets an optimistic one until it is picked, and is then measured.
  Selection select(double margin, const Exclusions& exclusions);

  /// The end of a sentence about an exact rule that is in no selection.
  [[nodiscard]] std::string_view why_unused(const std::string& rule) const;

 private:
  struct Terms {
    double margin = 0;
    double optimism = 1;
    Exclusions exclusions;
    bool measured_only = false;  // among the operators that rules made
  };

  [[nodiscard]] size_t room_in(const ModelEGraph& egraph) const;
  bool add_mutants(ModelEGraph& egraph, const std::function<bool(size_t)>& wanted) const;
  void grow_by_saturation(std::span<const Rule> exact, std::span<const Rule> views,
                          const Deadline& deadline);
  void grow_by_tree_search(std::span<const Rule> exact, std::span<const Rule> views,
                           const Deadline& deadline);

  double price(const ModelEGraph& egraph, NodeId id, double optimism);
  std::optional<Extraction> cheapest(const ModelEGraph& egraph, const Terms& terms,
                                     const Deadline& deadline);
  /// Those whose price could change the choice, and is only an estimate.
  [[nodiscard]] std::vector<const ENode*> unpriced(const Choices& choices) const;
  /// It has no name if the rule is not in use.
  Rewrite use_of(const std::string& rule, const Choices& choices);
  Selection selection_for(const Extraction& extraction);
  Tensor program_for(ClassId id, const Choices& choices,
                     std::unordered_map<ClassId, Tensor>& built) const;

  const onnx_io::Import& import_;
  Context context_;
  bool with_rules_;
  int pricing_rounds_;
  double max_megabytes_;
  CostModel costs_;
  ModelEGraph egraph_;
  std::vector<Replacement> replacements_;
  size_t leaders_ = 0;  // the first of those
  std::set<ClassId> contested_;
};

}  // namespace tensormend
