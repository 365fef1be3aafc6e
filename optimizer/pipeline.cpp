#include "optimizer/pipeline.h"

#include <ranges>

#include "onnx_io/dataflow.h"
#include "optimizer/prepare/prepare.h"
#include "optimizer/prepare/unread_padding.h"
#include "optimizer/report/sizes.h"
#include "optimizer/selection/made_pieces.h"
#include "optimizer/validate/validate.h"

namespace tensormend {
namespace {

/// Throws InputError now, and not after the search.
void require_usable_sizes(const onnx_io::Model& model, const Options& options) {
  if (options.fix_shapes && !options.more_sizes.empty())
    throw InputError("--fix-shapes is for one size, and {} are given",
                     options.more_sizes.size() + 1);
  for (const Sizes& sizes : options.more_sizes) TestInputs::of(model, options.at(sizes));
}

Outcome with_report(Validated result, const Prepared& prepared, Validator& validator,
                    const Context& context) {
  auto& [decision, delivery] = result;
  Report report = std::move(delivery.facts);
  std::vector<std::string> notes = prepared.notes;
  if (const std::string fault = prepared.cleaned.fault + delivery.cleanup_fault; fault.empty()) {
    report.cleanups.insert_range(prepared.cleaned.changes);
  } else {
    notes.push_back(fmt::format("The clean-ups were withdrawn, because the model then {}.", fault));
  }
  report.notes = chain(std::move(notes), decision.notes, report.notes);
  report.rewrites.insert_range(report.rewrites.begin(), decision.selection.rewrites());
  for (const auto& [name, count] : decision.selection.rules) report.rules[name] += count;
  report.withdrawn = chain(prepared.cleaned.withdrawn, decision.withdrawn, report.withdrawn);
  for (const Rewrite& skip : std::views::reverse(prepared.cleaned.skips)) {
    if (delivery.is_original) {
      report.withdrawn.push_back({skip, "the whole model is no faster with it"});
    } else {
      report.rewrites.insert(report.rewrites.begin(), skip);
    }
  }
  if (prepared.searchable || delivery.out_of_time) report.stop_reason = decision.stop_reason;
  report.e_nodes = decision.e_nodes;
  report.extraction_gap = decision.selection.gap;
  count_operators(prepared.source.given.graph, report.operators_before);
  report.runtime_version = context.runtime.version();
  race_at_sizes(report, validator.original(), delivery.artifact, prepared.source.inputs, context);
  report.phases = context.budget.seconds_by_phase();
  return {std::move(delivery.artifact), std::move(report)};
}

}  // namespace

Outcome run_pipeline(onnx_io::Model model, const Target& target, Measurer& measurer,
                     const Context& context) {
  require_usable_sizes(model, context.options);
  if (!context.options.unread_padding.empty() && !model.is_body)
    model = with_padding_zeroed(std::move(model), context);
  const Source source = target.accept(std::move(model));
  Validator validator(source.original, source.inputs, measurer, context);
  const Prepared prepared = prepare(source, target, validator, context);
  Validation validation(prepared, target, validator, measurer, context);
  if (!prepared.searchable)
    return with_report(validation.deliver({}), prepared, validator, context);

  // A known architecture needs no search, whatever its weights are.
  CostCache costs(prepared.import, prepared.traits, measurer);
  const StoredDecision stored(costs, validator.can_time(), measurer, context);
  std::optional<Validated> result =
      stored.recall().and_then(std::bind_front(&Validation::replay, &validation));
  if (result) return with_report(std::move(*result), prepared, validator, context);

  std::vector<Piece> pieces = pieces_of(prepared.import);
  if (validator.can_time() && !prepared.traits.all_sizes)
    pieces.append_range(pieces_made_by_rules(prepared.import, pieces, context));
  const std::vector<PieceMutants> mutants = search_mutants(grouped(pieces), costs, context);
  SearchSpace space(mutants, validator.can_time(), costs, context);
  Finalist finalist = validation.select(space, mutants);
  // A run that ends as waiting must come back to the same decision.
  if (measurer.series()) stored.remember(finalist.decision);
  result = validation.deliver(std::move(finalist));
  if (!measurer.series() && result->delivery.objection.empty()) stored.remember(result->decision);
  return with_report(std::move(*result), prepared, validator, context);
}

}  // namespace tensormend
