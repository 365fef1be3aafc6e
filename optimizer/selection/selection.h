#pragma once

#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "optimizer/report/rewrite.h"
#include "optimizer/search/mutant_search.h"

namespace tensormend {

/// A proved mutant in the place of one piece of the model.
struct Replacement {
  static Replacement of(const onnx_io::Import& import, const PieceGroup& group, const Piece& piece,
                        const ProvedMutant& mutant);

  /// Returns whether each of `nodes` may be replaced by `program`. See `onnx_io::Exactness`.
  [[nodiscard]] bool is_permitted(const onnx_io::Import& import) const;

  std::vector<size_t> nodes;
  std::string output;
  Tensor program;  ///< Corrected, and over the model's own values.
  Rewrite rewrite;
  /// Its time, less the views at the two ends and the changes of layout, which are priced apart
  /// because a neighbour may cancel them.
  double ms_inside = 0;
  /// The piece, if a rule has made it. The replacement then has no nodes and no output.
  Tensor made;
};

/// One program out of the e-graph, as changes to the model.
struct Selection {
  std::vector<NamedTensor> values;  ///< For `onnx_io::splice`.
  std::vector<Replacement> mutants;
  std::vector<Rewrite> rule_uses;    ///< Of the rules that rewrite the model's own nodes.
  std::map<std::string, int> rules;  ///< How many of its operators each rule made.
  double megabytes = 0;              ///< Of its weights.
  double gap = 0;                    ///< See `Extraction::gap`.

  [[nodiscard]] bool empty() const { return mutants.empty() && rule_uses.empty(); }
  [[nodiscard]] std::vector<Rewrite> rewrites() const;
  [[nodiscard]] Digest digest() const;
};

/// What a selection must do without.
struct Exclusions {
  std::set<Digest> mutants;  ///< By their programs.
  std::set<std::string> rules;
  double max_megabytes = std::numeric_limits<double>::infinity();
};

}  // namespace tensormend
