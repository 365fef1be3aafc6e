#include "mltp/build.h"

#include "corrector/correct.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/generator.h"
#include "onnx_io/export.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/search/pieces.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

/// Convolutions with views, activations and skip connections between them.
Tensor random_network() {
  Tensor x = random_images();
  for (int64_t layers = pick(1, 4); layers > 0; --layers) {
    const int64_t kind = pick(0, 5);
    Tensor next = kind < 3 ? random_conv(x) : kind == 3 ? random_conv_transpose(x) : random_view(x);
    if (pick(0, 3) == 0) next = make(Pointwise{.function = "Tanh"}, {next});
    if (next->shape == x->shape && pick(0, 1) == 0) next = make(Add{}, {x, next});
    if (element_count(next->shape) <= 1500) x = next;
  }
  // A result that is all padding would make any rounding an infinite relative error.
  return make(Add{}, {x, weight("offset", x->shape)});
}

RC_GTEST_PROP(ForcedMutants, EachLeavesARandomModelEqualOnOnnxRuntime, ()) {
  const onnx_io::Model original = model_of(logged(random_network()), *rc::gen::element(7, 11, 18));
  onnx_io::Model model = original;
  clean_up(model, {}, {runtime(), Deadline(1e6)});
  RC_ASSERT(error_between(original, model) < 1e-4);

  const onnx_io::Import import = onnx_io::import_model(model);
  onnx_io::DerivedWeights weights(import);
  for (const PieceGroup& group : find_pieces(import)) {
    const std::vector<Mutant> all = generate_mutants(group.program);
    for (const auto& [name, dynamic] : mutant_names()) {
      std::vector<Mutant> mutants = all;
      std::erase_if(mutants, [&](const Mutant& mutant) { return mutant.family != name; });
      if (mutants.empty()) continue;
      const Mutant& mutant = mutants[pick(0, std::ssize(mutants) - 1)];
      RC_LOG() << name << ", " << mutant.parameters << "\n";
      const Tensor corrected =
          correct(group.program, mutant.program, verify(group.program, mutant.program).wrong)
              .program;
      const Piece& piece = group.pieces.front();
      const NamedTensor replacement{piece.output, group.instantiate(corrected, piece)};
      const auto folding = *rc::gen::element(onnx_io::Folding::Ahead, onnx_io::Folding::AtLoad);
      RC_ASSERT(error_between(original, onnx_io::splice(model, {&replacement, 1}, std::ref(weights),
                                                        folding)) < 1e-3);
    }
  }
}

}  // namespace
}  // namespace tensormend::test
