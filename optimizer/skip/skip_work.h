#pragma once

#include <array>

#include "optimizer/report/rewrite.h"
#include "optimizer/skip/padding.h"

// Mutants that skip work: they are wrong only where nothing reads. docs/transformers.md has the
// argument.

namespace tensormend {

inline constexpr std::string_view kUnreadRows = "unread-rows";
inline constexpr std::string_view kPaddedTokens = "padded-tokens";
inline constexpr std::string_view kMaskedBlocks = "masked-blocks";

struct Skip {
  std::string_view name;
  int64_t blocks = 0;  ///< Of queries.
};

/// In the order in which they are tried. One block suits padding, and several a causal mask.
inline constexpr auto kSkips =
    std::to_array<Skip>({{kUnreadRows}, {kPaddedTokens}, {kMaskedBlocks, 1}, {kMaskedBlocks, 4}});

/// A quick look, which needs no shapes. If it is false, there is nothing to skip.
bool may_skip_work(const onnx_io::Model& model);

struct Sparing {
  onnx_io::Model model;
  Rewrite last;
};

/// What a model allows to be skipped. It refers to the import.
class SkipAnalysis {
 public:
  explicit SkipAnalysis(const onnx_io::Import& import) : import_(import) {}

  /// The model with all of these, and what the last one does. Empty if that would save little.
  /// Only a static model's unread rows are skipped without an If. Throws IrError if it cannot be
  /// written.
  [[nodiscard]] std::optional<Sparing> with(std::span<const Skip> skips) const;
  /// The inputs [sequences, positions] that the masks are made from.
  [[nodiscard]] std::vector<std::string> mask_inputs() const {
    return padding_ ? padding_->inputs : std::vector<std::string>();
  }

 private:
  const onnx_io::Import& import_;
  Wiring wiring_{import_.model.graph};
  std::optional<Padding> padding_ = Padding::of(import_, wiring_);
};

}  // namespace tensormend
