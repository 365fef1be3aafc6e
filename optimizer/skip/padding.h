#pragma once

#include <set>

#include "onnx_io/size_builder.h"
#include "optimizer/skip/masks.h"
#include "optimizer/skip/reach.h"

namespace tensormend {

/// The masks of one batch of sequences, and what is proved of them.
///
/// A token is *dead* if each query of each of these softmaxes has it masked `gap` lower than
/// another key, and if no zeroing keeps it. Its weight is then exactly 0 in float32, whatever its
/// score is, and its values are finite. So nothing changes if its keys and values are another
/// token's.
struct Padding {
  /// Empty if no mask can be shown to do that.
  static std::optional<Padding> of(const onnx_io::Import& import, const Wiring& wiring);

  /// For each token, as [sequences * positions] floats: whether it is live. So are those at `kept`
  /// positions, and the first of each sequence. All are, if some mask has a NaN or +inf, or leaves
  /// a query nothing but -inf, since the original then spreads a NaN.
  [[nodiscard]] onnx_io::Value live_tokens(const std::set<Index>& kept, onnx_io::Builder& builder,
                                           onnx_io::SizeBuilder& sizes) const;
  /// As a list of one: how many keys there are up to the last that is live for one of these
  /// queries. That is all of them in the same cases.
  [[nodiscard]] onnx_io::Value visible_keys(const MaskedSoftmax& one, const Interval& queries,
                                            onnx_io::Builder& builder,
                                            onnx_io::SizeBuilder& sizes) const;

  Index sequences;
  Index positions;
  std::vector<MaskedSoftmax> softmaxes;
  std::vector<Zeroing> zeroings;
  /// The model's inputs [sequences, positions] that the first mask is made from.
  std::vector<std::string> inputs;
  double gap = 0;
};

}  // namespace tensormend
