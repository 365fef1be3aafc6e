#include "optimizer/selection/selection.h"

#include "onnx_io/sensitivity.h"

namespace tensormend {

Replacement Replacement::of(const onnx_io::Import& import, const PieceGroup& group,
                            const Piece& piece, const ProvedMutant& mutant) {
  const bool own = piece.rule.empty();
  return {own ? piece.nodes : std::vector<size_t>(),
          piece.output,
          group.instantiate(mutant.correction.program, piece),
          {.name = std::string(mutant.mutant.family),
           .parameters = mutant.mutant.parameters,
           .piece = describe(import, piece),
           .nodes = node_names(import, piece.nodes),
           .wrong_fraction = mutant.wrong_fraction(),
           .corrected_fraction = mutant.correction.fraction(),
           .proof = mutant.proof,
           .ms_before = mutant.race.ms[0],
           .ms_after = mutant.race.ms[0] / mutant.race.speedup,
           .shape = piece.program->shape,
           .wrong = mutant.wrong,
           .corrected = mutant.correction.regions},
          0,
          own ? nullptr : piece.program};
}

bool Replacement::is_permitted(const onnx_io::Import& import) const {
  return std::ranges::all_of(nodes, [&](size_t index) {
    return onnx_io::permits_rewrite(
        import.get_exactness(import.model.graph.nodes[index].outputs.front()), program);
  });
}

std::vector<Rewrite> Selection::rewrites() const {
  std::vector<Rewrite> all;
  for (const Replacement& mutant : mutants) all.push_back(mutant.rewrite);
  return chain(std::move(all), rule_uses);
}

Digest Selection::digest() const {
  Digest all;
  for (const auto& [name, tensor] : values) all = all.then(Digest::of(name)).then(tensor->digest);
  return all;
}

}  // namespace tensormend
