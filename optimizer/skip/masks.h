#pragma once

#include "onnx_io/import.h"
#include "optimizer/skip/wiring.h"

// Where a mask makes a token's values count for nothing. A mask is any operand that does not follow
// a product, so it may be spelled in any way, and hold anything.

namespace tensormend {

/// A softmax over the last axis, of scores to which a mask is added, or of which it replaces some.
struct MaskedSoftmax {
  const onnx_io::Node* masking = nullptr;  ///< An Add, or a Where.
  size_t scores = 0;                       ///< Its input.
  std::string mask;                        ///< The other term, or the condition, less any Expand.
  const onnx_io::Node* softmax = nullptr;
  /// The MatMul nodes whose first input is the softmax's result, wherever that is zero.
  std::vector<const onnx_io::Node*> mixers;
  Extents mask_extents;
  bool tells_sequences = false;  ///< The mask has the first axis of the scores.
};

std::vector<MaskedSoftmax> masked_softmaxes(const onnx_io::Import& import, const Wiring& wiring);

/// A Mul by a mask, or a Where that gives zero unless it holds, as in the pooling of an encoder.
struct Zeroing {
  const onnx_io::Node* node = nullptr;
  size_t data = 0;  ///< Its input.
  std::string mask;
};

std::vector<Zeroing> zeroings(const onnx_io::Import& import, const Wiring& wiring);

}  // namespace tensormend
