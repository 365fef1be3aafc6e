#include "optimizer/targets/native/plan_builder.h"

#include <ranges>

#include "compiler/assemble.h"
#include "compiler/frontend/from_model.h"
#include "compiler/sizing.h"
#include "optimizer/check_error.h"
#include "optimizer/targets/native/plain_path.h"
#include "optimizer/targets/native/variants.h"

namespace tensormend::native {
namespace {

/// What a plain path adds to a plan that derives nothing: the weights that the replacements have
/// transformed.
size_t weight_bytes_of(std::span<const NamedTensor> replacements) {
  size_t elements = 0;
  for (const Tensor& node : post_order(std::vector(
           std::from_range, std::views::transform(replacements, &NamedTensor::tensor)))) {
    if (node->as<Weight>() != nullptr) elements += element_count(node->shape);
  }
  return sizeof(float) * elements;
}

/// A dynamic plan has kernels for all nodes or for none, since ONNX Runtime would need its outputs'
/// shapes ahead of time.
Graph graph_for_a_plan(const onnx_io::Import& import, std::span<const NamedTensor> values) {
  if (!import.dynamic() || is_wholly_native(import)) return graph_of(import, values);
  return graph_on_ort(import.model, ports_of(import, import.model.required_inputs()),
                      ports_of(import, import.model.graph.outputs));
}

/// A dynamic plan needs its plain path even to be checked. On a GPU only one with rewrites has any.
Plan for_all_shapes(Plan plan, const onnx_io::Import& import, const Backend& backend,
                    bool has_rewrites, onnx_io::DerivedWeights& weights) {
  if (!import.dynamic()) return plan;
  if (plan.sizing.empty()) plan.sizing = {sizing_for_own_shapes(plan)};
  if (backend.falls_back)
    return with_plain(std::move(plan), plan_on_ort(import.model, import, backend));
  if (!has_rewrites) return plan;
  return with_plain(std::move(plan),
                    std::get<Plan>(draft_plan(backend, import, {}, weights).artifact));
}

Attempt attempt_with(const Plan& plan, const Selection& selection) {
  const bool all_on_ort =
      plan.launches.size() == 1 && std::holds_alternative<OrtCall>(plan.launches[0].work);
  return {.candidate = {plan}, .selection = selection, .core = plan, .has_kernels = !all_on_ort};
}

}  // namespace

Candidate draft_plan(const Backend& backend, const onnx_io::Import& import,
                     std::span<const NamedTensor> values, onnx_io::DerivedWeights& weights) {
  Plan plan = for_all_shapes(
      make_plan(backend, lower_graph(graph_for_a_plan(import, values), backend), std::ref(weights)),
      import, backend, !values.empty(), weights);
  const bool stores_twice = !backend.deriver && !plan.watched.empty();
  const size_t bytes = weight_bytes(plan) + (stores_twice ? weight_bytes_of(values) : 0);
  return {std::move(plan), bytes};
}

Candidate PlanBuilder::draft(const onnx_io::Import& other) const {
  return draft_plan(backend, other, {}, weights);
}

Graph PlanBuilder::graph_with(const Selection& selection) const {
  return graph_for_a_plan(import, selection.values);
}

Attempt PlanBuilder::wrapped(const Choice& choice, const Selection& selection) {
  return attempt_with(
      for_all_shapes(make_plan(backend, choice.lowered, std::ref(weights), choice.picks), import,
                     backend, !selection.empty(), weights),
      selection);
}

Attempt PlanBuilder::without_kernels() {
  return attempt_with(for_all_shapes(plan_on_ort(prepared.source.original, import, backend), import,
                                     backend, false, weights),
                      {});
}

Plan PlanBuilder::without_rewrites() try {
  // Where packed weights are stored, a layer without a rewrite must keep its variant to share them.
  // Jobs have checked the fastest variants, too.
  const LoweredModule plain =
      lower_graph(graph_of(import), backend,
                  backend.deriver && deployment.jobs.empty() ? Variants::Default : Variants::All);
  Plan plan = make_plan(backend, plain, std::ref(weights),
                        stored_variants(plain, backend, context.database));
  // It has kernels that the rewrites have kept out of each check.
  if (!deployment.jobs.empty() || !measurer.has_device() || validator.agrees_here({plan}))
    return plan;
  if (!backend.falls_back)
    throw CheckError("no plan is written: its path for data that is not finite fails its check");
  return plan_on_ort(prepared.source.original, prepared.import, backend);
} catch (const OutOfTime&) {
  return plan_on_ort(prepared.source.original, prepared.import, backend);
}

Artifact PlanBuilder::finished(Attempt attempt, Report& facts) {
  const auto phase = context.budget.enter(Phase::Kernels);
  if (import.dynamic()) return std::move(attempt.core);
  return with_plain_path(
      std::move(attempt.core), prepared.source, prepared.import, backend,
      validator.passes_as_deployed(), [&] { return without_rewrites(); }, facts.notes);
}

}  // namespace tensormend::native
