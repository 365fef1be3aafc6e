#include "tests/support/plans.h"

#include "compiler/frontend/from_program.h"
#include "corrector/correct.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/step_search.h"
#include "runtime/measure/distance.h"
#include "tests/support/models.h"

namespace tensormend::test {

native::Backend& cpu_backend() {
  static Database database;
  static native::Backend shared =
      native::make_backend({.threads = 2}, native::platform_of("cpu").describe(), database);
  return shared;
}

native::LoweredModule lowered_module(const Tensor& program, native::Variants variants) {
  return lower_graph(native::graph_of(program), cpu_backend(), variants);
}

native::Plan plan_of(const native::LoweredModule& lowered, std::span<const size_t> picks) {
  return make_plan(
      cpu_backend(), lowered, [](const Tensor& constant) { return evaluated(constant); }, picks);
}

std::vector<std::vector<size_t>> picks_of_each_variant(const native::LoweredModule& lowered) {
  std::vector<std::vector<size_t>> all(1, std::vector<size_t>(lowered.tasks.size()));
  for (size_t task = 0; task < lowered.tasks.size(); ++task) {
    for (size_t variant = 1; variant < lowered.tasks[task].variants.size(); ++variant) {
      if (variant == all.size()) all.emplace_back(lowered.tasks.size());
      all[variant][task] = variant;
    }
  }
  return all;
}

native::Plan plan_of(std::string_view text) { return plan_of(lowered_module(parse(text))); }

double error_against(const native::Plan& plan, const Tensor& program) {
  Feed feed;
  for (const native::Port& port : plan.inputs)
    feed[port.name] = evaluated(input(port.name, port.shape));
  const Array expected = evaluated(program);
  return distance(plan_runner(plan, {}).run(feed), {&expected, 1}).severity();
}

Tensor corrected_mutant(const Tensor& piece, std::string_view parameters) {
  const std::optional<Mutant> mutant = replay_steps(piece, parameters);
  if (!mutant) throw InternalError("there is no mutant {}", parameters);
  return correct(piece, mutant->program, verify(piece, mutant->program).wrong).program;
}

}  // namespace tensormend::test
