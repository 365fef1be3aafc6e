#include "optimizer/targets/native/kernel_builder.h"

#include <algorithm>
#include <ranges>

#include "optimizer/targets/native/variants.h"

namespace tensormend::native {
namespace {

/// What a runner-up's kernels count for in the tuner, and what they must save to be preferred.
constexpr double kWeightOfARunnerUp = 0.5;
constexpr double kLeastSaving = 0.04;

/// Those of `some` that `others` lacks, with their repeats.
std::vector<Digest> beyond(std::vector<Digest> some, std::vector<Digest> others) {
  std::ranges::sort(some);
  std::ranges::sort(others);
  std::vector<Digest> rest;
  std::ranges::set_difference(some, others, std::back_inserter(rest));
  return rest;
}

}  // namespace

KernelBuilder::KernelBuilder(const Toolchain& toolchain, const Prepared& prepared,
                             onnx_io::DerivedWeights& weights, Validator& validator)
    : Toolchain(toolchain),
      import(prepared.generalizer ? prepared.generalizer->import : prepared.import),
      prepared(prepared),
      weights(weights),
      validator(validator),
      tuning_(deployment, backend, prepared.traits, context) {}

std::vector<Attempt> KernelBuilder::built(const std::vector<Selection>& selections,
                                          Variants variants, bool with_traces) {
  const auto phase = context.budget.enter(Phase::Kernels);
  const auto lower = [&](Graph graph) {
    LoweredModule lowered = lower_graph(std::move(graph), backend, variants);
    if (variants == Variants::All && with_traces) tuning_.add_variants(lowered);
    return lowered;
  };
  std::vector<LoweredModule> modules;
  for (const Selection& selection : selections) modules.push_back(lower(graph_with(selection)));
  const auto picks = pick_variants(modules, backend, measurer, context);
  std::vector<Attempt> attempts;
  for (size_t i = 0; i < modules.size(); ++i) {
    const Choice choice{std::move(modules[i]), picks[i], lower};
    Attempt& attempt = attempts.emplace_back(wrapped(choice, selections[i]));
    for (const auto& [task, pick] : std::views::zip(choice.lowered.tasks, choice.picks)) {
      if (pick + task.tuned >= task.variants.size())
        attempt.tuned_kernels += static_cast<int>(task.variants[pick].size());
    }
  }
  return attempts;
}

Attempt KernelBuilder::built_one(const Selection& selection, Variants variants, bool with_traces) {
  return std::move(built({selection}, variants, with_traces).front());
}

Pace KernelBuilder::pace_of(Attempt& challenger, Attempt& incumbent, Allowance allowance) const {
  const auto bytes = [](Attempt& one) { return static_cast<double>(weight_bytes(one.core)); };
  if (bytes(challenger) > std::max(prepared.traits.max_bytes, bytes(incumbent)))
    return Pace::Slower;
  const Judgement judged =
      validator.judge(challenger.candidate, &incumbent.candidate, allowance, Stakes::Heat);
  return judged.close_enough() ? judged.pace : Pace::Slower;
}

Attempt KernelBuilder::fastest(const Selection& selection) {
  Attempt tuned = built_one(selection, Variants::All);
  if (tuned.tuned_kernels == 0 || !validator.can_run()) return tuned;
  Attempt untuned = built_one(selection, Variants::All, false);
  if (pace_of(tuned, untuned, Allowance::Plan) != Pace::Slower) return tuned;
  notes.emplace_back(
      "The tuned kernels are not used, since the whole model is no faster with them.");
  return untuned;
}

std::optional<Selection> KernelBuilder::tune(const Decision& decision) {
  const auto phase = context.budget.enter(Phase::Kernels);
  const std::vector<Digest> own =
      tuning_.enter(lower_graph(graph_with(decision.selection), backend));
  if (deployment.seconds_to_tune == 0 && !tuning_.has_records()) return std::nullopt;
  std::vector<std::vector<Digest>> workloads;
  for (const RunnerUp& other : decision.runners_up) {
    // Under a library that leads, the tuner's times are not the plan's.
    if (backend.library.leads || context.budget.until(Phase::Extraction).passed()) break;
    workloads.push_back(
        tuning_.enter(lower_graph(graph_with(other.applied_to(decision.selection)), backend),
                      kWeightOfARunnerUp));
  }
  if (deployment.seconds_to_tune > 0)
    tuning_report = tuning_.run(deployment.seconds_to_tune, notes);

  const auto rounds_well = [&](const Replacement& mutant) {
    return validator.rounds_well(validator.rounding_error(prepared.import, mutant, weights));
  };
  std::optional<Selection> changed;
  for (std::vector<size_t> taken;
       const auto& [other, its] : std::views::zip(decision.runners_up, workloads)) {
    const std::optional<double> before = tuning_.best_ms(beyond(own, its));
    const std::optional<double> after = tuning_.best_ms(beyond(its, own));
    if (!before || !after || *after >= (1 - kLeastSaving) * *before ||
        std::ranges::find_first_of(taken, other.nodes) != taken.end() ||
        !std::ranges::all_of(other.mutants, rounds_well))
      continue;
    taken.append_range(other.nodes);
    changed = other.applied_to(changed.value_or(decision.selection));
  }
  return changed;
}

Attempt KernelBuilder::best_of(const Decision& decision) {
  const std::optional<Selection> changed = tune(decision);
  Attempt chosen = fastest(decision.selection);
  if (!changed) return chosen;
  Attempt challenger = fastest(*changed);
  challenger.objection = "with tuned kernels another choice is faster";
  const bool wins = pace_of(challenger, chosen, Allowance::Rewrites) >= Pace::Ahead;
  return std::move(wins ? challenger : chosen);
}

}  // namespace tensormend::native
