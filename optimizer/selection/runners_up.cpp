#include "optimizer/selection/runners_up.h"

#include <algorithm>

namespace tensormend {
namespace {

/// The share of the winner's speed that a runner-up must have.
constexpr double kNarrow = 0.88;
constexpr size_t kMostRunnersUp = 8;

/// With a null mutant, the pieces as they are.
RunnerUp choice_of(const onnx_io::Import& import, const PieceGroup& group,
                   const ProvedMutant* mutant) {
  RunnerUp choice;
  for (const Piece& piece : group.pieces) {
    choice.outputs.push_back(piece.output);
    choice.nodes.append_range(piece.nodes);
    if (mutant != nullptr) choice.mutants.push_back(Replacement::of(import, group, piece, *mutant));
  }
  return choice;
}

/// The mutant that all of the group's pieces got, or null if all stayed. Empty for anything else.
std::optional<const ProvedMutant*> winner_of(const onnx_io::Import& import,
                                             const PieceMutants& found,
                                             const Selection& selection) {
  const std::vector<std::string> nodes =
      node_names(import, choice_of(import, found.group, nullptr).nodes);
  std::vector<Rewrite> own = selection.rewrites();
  std::erase_if(own, [&](const Rewrite& rewrite) {
    return std::ranges::find_first_of(rewrite.nodes, nodes) == rewrite.nodes.end();
  });
  if (own.empty()) return nullptr;
  for (const ProvedMutant& mutant : found.fastest) {
    const Selection all{.mutants = choice_of(import, found.group, &mutant).mutants};
    if (std::ranges::is_permutation(own, all.rewrites(), &Rewrite::is)) return &mutant;
  }
  return std::nullopt;
}

double speedup_of(const ProvedMutant* mutant) {
  return mutant == nullptr ? 1 : mutant->race.speedup;
}

}  // namespace

Selection RunnerUp::applied_to(Selection selection) const {
  std::erase_if(selection.values,
                [&](const NamedTensor& old) { return std::ranges::contains(outputs, old.name); });
  std::erase_if(selection.mutants,
                [&](const Replacement& old) { return std::ranges::contains(outputs, old.output); });
  for (const Replacement& mutant : mutants) {
    selection.values.push_back({mutant.output, mutant.program});
    selection.mutants.push_back(mutant);
  }
  return selection;
}

std::vector<RunnerUp> runners_up(const onnx_io::Import& import, std::span<const PieceMutants> found,
                                 const Selection& selection) {
  std::vector<RunnerUp> all;
  for (const PieceMutants& own : found) {
    if (own.fastest.empty() || !own.group.pieces.back().rule.empty() ||
        all.size() == kMostRunnersUp)
      continue;
    const std::optional<const ProvedMutant*> winner = winner_of(import, own, selection);
    if (!winner) continue;
    std::vector<const ProvedMutant*> others{nullptr};
    for (const ProvedMutant& mutant : own.fastest) others.push_back(&mutant);
    std::erase(others, *winner);
    const ProvedMutant* next = std::ranges::max(others, {}, speedup_of);
    if (speedup_of(next) >= kNarrow * speedup_of(*winner))
      all.push_back(choice_of(import, own.group, next));
  }
  return all;
}

}  // namespace tensormend
