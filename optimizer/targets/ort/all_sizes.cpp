#include "optimizer/targets/ort/all_sizes.h"

#include "onnx_io/finite_guard.h"
#include "onnx_io/size_builder.h"
#include "onnx_io/write.h"
#include "optimizer/prepare/dynamic_import.h"
#include "optimizer/targets/break_even.h"

namespace tensormend {
namespace {

double speedup_of_pieces(const Selection& selection) {
  double before = 0;
  double after = 0;
  for (const Rewrite& rewrite : selection.rewrites()) {
    before += rewrite.ms_before;
    after += rewrite.ms_after;
  }
  return after > 0 ? before / after : 1;
}

}  // namespace

std::optional<Delivery> for_all_sizes(const Prepared& prepared, const Selection& selection,
                                      onnx_io::DerivedWeights& weights, Validator& validator,
                                      const Context& context) try {
  const onnx_io::Model& cleaned = prepared.cleaned.model;
  if (selection.mutants.empty() || cleaned.opset() < onnx_io::SizeBuilder::kFirstOpset ||
      !validator.can_run())
    return std::nullopt;
  std::optional<DynamicImport> dynamic =
      import_for_all_sizes(prepared.source, cleaned, validator, context);
  if (!dynamic) return std::nullopt;
  Generalizer generalize(
      std::move(dynamic->import),
      Prover(context.database, context.options.seed, context.budget.until(Phase::Validation)));
  const Selection general = generalize(selection, prepared.import);
  if (general.empty()) return std::nullopt;
  weights.release();
  onnx_io::DerivedWeights own(generalize.import);
  const auto large_enough = [&](const onnx_io::Import& region,
                                std::span<const NamedTensor> mutants) {
    return past_break_even(kOrtOverheads, region, mutants, speedup_of_pieces(general));
  };
  Candidate candidate{splice_behind_finite_guards(
      generalize.import, general.values, std::ref(own),
      context.options.compact ? onnx_io::Folding::AtLoad : onnx_io::Folding::Ahead, large_enough)};
  own.release();
  if (static_cast<double>(file_bytes(std::get<onnx_io::Model>(candidate.artifact))) >
      prepared.source.max_bytes)
    return std::nullopt;
  const Judgement judged =
      validator.judge(candidate, &validator.original(), Allowance::Rewrites, Stakes::Final);
  if (!judged.close_enough()) context.observer.detail("For all sizes, the model " + judged.fault);
  if (judged.pace != Pace::Faster) return std::nullopt;
  return Delivery{.artifact = std::move(candidate.artifact),
                  .selection = general,
                  .objection = "it is not proved for other sizes",
                  .facts = {.race = judged.race, .error = judged.error}};
} catch (const IrError& error) {
  context.observer.detail(
      fmt::format("The rewrites are not for all sizes, since {}", error.what()));
  return std::nullopt;
}

double share_kept(const Selection& general, const Selection& selection) {
  const auto saved = [](const Selection& some) {
    double ms = 0;
    for (const Rewrite& rewrite : some.rewrites())
      ms += std::max(rewrite.ms_before - rewrite.ms_after, 0.0);
    return ms;
  };
  return saved(selection) > 0 ? saved(general) / saved(selection) : 1;
}

}  // namespace tensormend
