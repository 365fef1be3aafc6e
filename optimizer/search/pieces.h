#pragma once

#include <string>
#include <vector>

#include "mltp/tensor.h"
#include "onnx_io/import.h"

namespace tensormend {

/// Linear nodes of a model, each of which reads only the one before and weights. Nothing else reads
/// the values between them, so a mutant replaces them all.
struct Piece {
  std::vector<size_t> nodes;
  std::string output;
  Tensor program;  ///< Over the model's own values.
  /// If it has one, that rule has made the piece of `nodes`, and its value has no name.
  std::string rule;
};

/// Pieces that differ only in what their variables are called. They are searched once.
struct PieceGroup {
  Tensor program;  ///< Over x, w1, w2 and so on.
  std::vector<Piece> pieces;

  /// A program over the group's variables, as one over those of `piece`.
  [[nodiscard]] Tensor instantiate(const Tensor& mutant, const Piece& piece) const;
};

/// A piece's program as its group has it.
Tensor with_generic_names(const Tensor& program);

/// Every piece with one to four convolutions or matmuls. They overlap.
std::vector<Piece> pieces_of(const onnx_io::Import& import);
std::vector<PieceGroup> grouped(std::span<const Piece> pieces);
inline std::vector<PieceGroup> find_pieces(const onnx_io::Import& import) {
  return grouped(pieces_of(import));
}

/// Whether a chain of nodes starts at an input of the model, and whether it ends in an output.
struct ChainEnds {
  bool reads = false;
  bool writes = false;
};
ChainEnds ends_of(const onnx_io::Import& import, std::span<const size_t> nodes);

/// A node without a name goes by its output.
std::vector<std::string> node_names(const onnx_io::Import& import, std::span<const size_t> nodes);

/// How many of each operator, as in "2 MatMul, 1 Add".
std::string describe_nodes(const onnx_io::Import& import, std::span<const size_t> nodes);

/// Its operators and shapes, as in "Conv, DepthToSpace: [1, 64, 8, 8] to [1, 16, 16, 16]".
std::string describe(const onnx_io::Import& import, const Piece& piece);

}  // namespace tensormend
