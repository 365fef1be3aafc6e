#pragma once

#include "optimizer/skip/padding.h"
#include "optimizer/skip/reach.h"

namespace tensormend {

/// The token that an element belongs to, in terms of its value's coordinates.
struct Token {
  Index sequence;
  Index position;
  auto operator<=>(const Token&) const = default;
};

/// The elements of a value that must be right: those in `crop` at which each of `live` is live.
struct Need {
  Crop crop;
  std::set<Token> live;
};

/// How a node computes its result.
enum class NodeForm : uint8_t {
  Whole,
  Cropped,  ///< The box that is needed.
  Packed,   ///< The rows of the live tokens, one after the other.
  Blocked   ///< Within attention, each block of queries with the keys up to its last live one.
};

/// The nodes from a product of queries and keys to the one with the values.
struct BlockedAttention {
  std::vector<size_t> nodes;
  const MaskedSoftmax* softmax = nullptr;
  int64_t blocks = 1;
};

/// What a model's outputs need of each of its values, found by one pass from the last node back.
struct ModelDemand {
  /// Without `padding` all tokens are live, and unless `crops` each box is whole.
  static ModelDemand of(const onnx_io::Import& import, const Wiring& wiring,
                        const std::optional<Padding>& padding, bool crops);

  struct OfNode {
    NodeForm form = NodeForm::Whole;
    Need need;                   ///< Of its first output.
    std::optional<Reach> reach;  ///< If it needs less than all of some operand.
    bool reads_mask = false;     ///< A mask that the rewritten model reads too.
  };

  /// For each node, whether the rewritten model rests on its extents, so that a guard must test
  /// them.
  [[nodiscard]] std::vector<bool> relied_on(const onnx_io::Graph& graph) const;

  std::vector<OfNode> nodes;
  std::vector<BlockedAttention> attentions;
  std::set<Index> kept;  ///< The positions that are needed even of a dead token.
};

/// Whether an operand varies along any axis of the result but the last.
bool has_rows(const Reach::Operand& operand);

/// The token of a value [sequences, positions, features] or [sequences * positions, features].
std::optional<Token> token_of_rows(const Extents& extents, const Padding& padding);

}  // namespace tensormend
