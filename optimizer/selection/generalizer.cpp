#include "optimizer/selection/generalizer.h"

#include <algorithm>
#include <ranges>

#include "base/parallel.h"
#include "corrector/borders.h"
#include "mltp/build.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/parts.h"

namespace tensormend {
namespace {

/// The mutant's ancestors and itself, as far as they can be dynamic. Each step adds to a mutant's
/// parameters.
std::vector<Mutant> lineage_of(const Tensor& piece, const Rewrite& rewrite) {
  Effort effort{.depth = 0};
  const std::string uncut = rewrite.parameters.substr(0, rewrite.parameters.find(kCutInto));
  for (const auto steps : std::views::split(uncut, kThen))
    effort.finds.emplace_back(std::from_range, steps);
  const auto likeness = [&](const Mutant& mutant) {
    return (rewrite.parameters + ", ").starts_with(mutant.parameters + ", ")
               ? mutant.parameters.size()
               : 0;
  };
  std::vector<Mutant> lineage;
  for (std::vector<Mutant> mutants = generate_mutants(piece, {}, effort); !mutants.empty();) {
    const Mutant nearest = std::ranges::max(mutants, {}, likeness);
    if (likeness(nearest) == 0) break;
    lineage.push_back(nearest);
    if (nearest.parameters == rewrite.parameters) break;
    mutants = mutate_again(nearest, {}, effort);
  }
  return lineage;
}

/// Whether a step changes nothing, at any size that its operator can have within the program.
Verdict verdict_on(const Mutant::Step& step, const StaticProof& prove) {
  const auto [verdict, least] = verify_all_extents(step.before, step.after, prove);
  const auto is_covered = [&](const auto& range) {
    return is_non_negative(step.symbols.at(range.first) - range.second);
  };
  return !verdict.equal() || std::ranges::all_of(least, is_covered) ? verdict : Verdict();
}

/// As in "[1.., 64, 3.., 3..]".
std::string range_of(const Tensor& program) {
  return fmt::format("[{}]", fmt::join(each(varying_nodes(program).front()->extents,
                                            [](const Index& extent) {
                                              return fmt::format("{}{}", extent.range().min,
                                                                 extent.dynamic() ? ".." : "");
                                            }),
                                       ", "));
}

}  // namespace

std::optional<Piece> Generalizer::piece_for(const Replacement& mutant,
                                            const onnx_io::Import& fixed) const {
  const auto producers = onnx_io::producers_of(import.model.graph);
  std::vector<bool> chosen(import.lowerings.size());
  for (const size_t i : mutant.nodes) {
    const auto producer = producers.find(fixed.model.graph.nodes[i].outputs.front());
    if (producer == producers.end()) return std::nullopt;
    chosen[producer->second] = true;
  }
  const std::vector<onnx_io::Part> parts = parts_of(import.model.graph, chosen);
  if (parts.size() != 1 || parts.front().outputs != std::vector{mutant.output}) return std::nullopt;
  const onnx_io::Import own = import_of(import, parts.front());
  const auto is_unconditional = [](const std::optional<Mask>& premise) {
    return premise && premise->always();
  };
  if (own.model.graph.inputs.size() != 1 || !std::ranges::all_of(own.premises, is_unconditional))
    return std::nullopt;
  for (const PieceGroup& group : find_pieces(own)) {
    for (const Piece& piece : group.pieces) {
      if (piece.nodes.size() == mutant.nodes.size())
        return Piece{parts.front().nodes, piece.output, piece.program};
    }
  }
  return std::nullopt;
}

std::optional<Generalizer::General> Generalizer::generalize(const Tensor& piece,
                                                            const Rewrite& rewrite) const try {
  const std::vector<Mutant> lineage = lineage_of(piece, rewrite);
  if (lineage.empty()) return std::nullopt;
  const Tensor& first = lineage.front().program;
  // An ancestor may be right where the mutant is not.
  const std::vector<Box> wrong =
      rewrite.wrong.empty() || lineage.back().parameters == rewrite.parameters
          ? rewrite.wrong
          : prove_(at_typical_sizes(piece), at_typical_sizes(first)).wrong;
  auto [verdict, least] = verify_all_extents(piece, correct_borders(piece, first, wrong), prove_);
  if (!verdict.equal()) return std::nullopt;
  // Nested tiles have long periods together, so each step has a proof of its own.
  auto mutant = lineage.begin();
  for (; mutant + 1 != lineage.end(); ++mutant) {
    const Verdict next =
        mutant[1]
            .step.transform([&](const Mutant::Step& step) { return verdict_on(step, prove_); })
            .value_or(Verdict());
    if (!next.equal()) break;
    verdict.add(next);
  }
  const Tensor program = correct_borders(piece, mutant->program, wrong);
  Binding ranges;
  for (const auto& [symbol, size] : least)
    ranges[symbol] = Index::symbol(atom_of(symbol).number, symbol.typical(), size.fixed());
  return General{with_symbols(program, ranges), mutant->parameters, verdict};
} catch (const IrError&) {
  return std::nullopt;
}

Selection Generalizer::operator()(const Selection& selection, const onnx_io::Import& fixed) {
  struct Entry {
    const Replacement& mutant;
    Piece piece;
    PieceGroup group;
    Digest key;
  };
  std::vector<Entry> entries;
  std::vector<size_t> fresh;
  for (const Replacement& mutant : selection.mutants) {
    const std::optional<Piece> piece = piece_for(mutant, fixed);
    if (!piece) continue;
    const Tensor generic = with_generic_names(piece->program);
    const Digest key =
        generic->digest.then(Digest::of(mutant.rewrite.name + mutant.rewrite.parameters));
    if (known_.try_emplace(key).second) fresh.push_back(entries.size());
    entries.push_back({mutant, *piece, {generic}, key});
  }
  in_parallel(fresh.size(), [&](size_t i) {
    const Entry& entry = entries[fresh[i]];
    known_.at(entry.key) = generalize(entry.group.program, entry.mutant.rewrite);
  });

  Selection general{.megabytes = selection.megabytes, .gap = selection.gap};
  for (const auto& [mutant, piece, group, key] : entries) {
    const std::optional<General>& found = known_.at(key);
    if (!found) continue;
    Replacement& kept = general.mutants.emplace_back(mutant);
    kept.nodes = piece.nodes;
    kept.program = group.instantiate(found->program, piece);
    kept.rewrite.parameters = found->parameters;
    kept.rewrite.proof = found->proof;
    kept.rewrite.range = range_of(found->program);
    general.values.push_back({kept.output, kept.program});
  }
  return general;
}

}  // namespace tensormend
