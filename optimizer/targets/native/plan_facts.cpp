#include "optimizer/targets/native/plan_facts.h"

#include <ranges>

#include "onnx_io/dataflow.h"
#include "optimizer/report/layers.h"

namespace tensormend::native {
namespace {

PlanReport describe(const Plan& plan, const Deployment& deployment, const Backend& backend) {
  PlanReport facts{.architecture = backend.architecture,
                   .compiler = backend.compiler,
                   .arena_bytes = plan.arena_bytes,
                   .target = backend.target,
                   .tf32 = deployment.tf32,
                   .measured = !plan.unmeasured,
                   .remote = !deployment.jobs.empty(),
                   .weight_bytes = weight_bytes(plan)};
  for (const Launch& launch : plan.launches) {
    facts.kernels += std::holds_alternative<KernelCall>(launch.work) ? 1 : 0;
    facts.library_calls += std::holds_alternative<LibraryCall>(launch.work) ? 1 : 0;
    facts.multiply_adds += launch.multiply_adds;
    if (const auto* part = std::get_if<OrtCall>(&launch.work)) {
      for (const std::string& type : part->operators) ++facts.fallback_operators[type];
    }
  }
  if (!facts.fallback_operators.empty()) facts.fallback_share.reset();

  return facts;
}

double fallback_share(const Plan& plan, std::span<const Layer> launches) {
  double all = 0;
  double parts = 0;
  for (const auto& [launch, timed] : std::views::zip(plan.launches, launches)) {
    all += timed.ms;
    if (std::holds_alternative<OrtCall>(launch.work)) parts += timed.ms;
  }
  return parts / all;
}

}  // namespace

Report facts_of(const Attempt& best, const Toolchain& toolchain, const Prepared& prepared,
                const Validator& validator) {
  const auto& [deployment, backend, measurer, context] = toolchain;
  const bool remote = !deployment.jobs.empty();
  Report facts;
  const Plan& plan = best.core;
  facts.race = best.judged.race;
  facts.error = best.judged.error;
  facts.threads = remote ? backend.threads : context.runtime.settings().threads;
  facts.hardware = backend.device.name;
  facts.checked = validator.can_check() && !plan.unmeasured;

  count_operators(prepared.import.model.graph, facts.operators_after);
  PlanReport& described = facts.plan.emplace(describe(plan, deployment, backend));
  if (!best.has_kernels) described.fallback_share = 1;
  const bool wants_layers = context.options.time_layers && facts.race && !plan.buffers.empty();
  // A library's stand-in has zeros even for a model that ONNX Runtime would have to load.
  const bool runs = plan.leading_zeros == 0 || described.fallback_operators.empty();
  if (remote || !runs || !validator.can_run() || (described.fallback_share && !wants_layers))
    return facts;
  try {
    const auto phase = context.budget.enter(Phase::Layers);
    const Deadline deadline = context.budget.until(Phase::Layers);
    const Feed& feed = validator.feed();
    const std::vector<Layer> launches =
        time_launches(plan, context.runtime, feed, deadline.share(0.4));
    described.fallback_share = fallback_share(plan, launches);
    if (!wants_layers) return facts;
    facts.layers = {
        time_layers(std::array{&prepared.source.start}, context.runtime, feed, deadline).front(),
        launches};
  } catch (const std::exception& error) {
    facts.notes.push_back(untimed_layers_note(error));
  }
  return facts;
}

}  // namespace tensormend::native
