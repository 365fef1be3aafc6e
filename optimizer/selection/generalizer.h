#pragma once

#include <map>

#include "mltp/symbolic/verify_all_extents.h"
#include "optimizer/search/prover.h"
#include "optimizer/selection/selection.h"

namespace tensormend {

/// Carries what a search has selected at one size over to all sizes. The same families propose the
/// same mutants of the dynamic pieces, and those are corrected and proved anew.
class Generalizer {
 public:
  Generalizer(onnx_io::Import dynamic, Prover prove) : import(std::move(dynamic)), prove_(prove) {}

  /// Of a selection for `fixed`, the mutants that are proved for all sizes but some small ones.
  /// Each of its values has a symbol for each dynamic axis of its one input, whose range is that
  /// proof's.
  Selection operator()(const Selection& selection, const onnx_io::Import& fixed);

  const onnx_io::Import import;

 private:
  struct General {
    Tensor program;  ///< Over x, w1, w2 and so on.
    std::string parameters;
    Verdict proof;
  };

  [[nodiscard]] std::optional<Piece> piece_for(const Replacement& mutant,
                                               const onnx_io::Import& fixed) const;
  [[nodiscard]] std::optional<General> generalize(const Tensor& piece,
                                                  const Rewrite& rewrite) const;

  Prover prove_;
  std::map<Digest, std::optional<General>> known_;
};

}  // namespace tensormend
