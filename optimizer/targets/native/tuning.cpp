#include "optimizer/targets/native/tuning.h"

#include <ranges>

#include "cache/code_digest.h"
#include "runtime/jobs/job.h"

namespace tensormend::native {
namespace {

constexpr size_t kTracesToTry = 2;
/// A generated product seldom beats a library that leads, so its own time overstates its promise.
constexpr double kBehindTheLibrary = 0.1;

/// A trace means what this code's modules make of it.
std::string target_of_traces(const TargetTraits& traits) {
  return target_name(fmt::format("{}, code {:.12}", traits.build, code_digest().hex()),
                     traits.device);
}

}  // namespace

Tuning::Tuning(const Deployment& deployment, const Backend& backend, const TargetTraits& traits,
               const Context& context)
    : backend_(backend),
      context_(context),
      tuner_(
          *backend.space,
          tuner::Testbed{backend, *backend.space, backend.link, traits.weights, deployment.runner},
          context.database, {.target = target_of_traces(traits), .seed = context.options.seed}) {}

const std::optional<tuner::Workload>& Tuning::workload_of(const Task& task,
                                                          const LoweredModule& lowered) {
  if (!by_signature_.contains(task.signature))
    by_signature_[task.signature] = tuner::workload_of(task, lowered, backend_);
  return by_signature_.at(task.signature);
}

std::vector<Digest> Tuning::enter(const LoweredModule& lowered, double weight) {
  std::vector<Digest> digests;
  for (const Task& task : lowered.tasks) {
    const std::optional<tuner::Workload>& workload = workload_of(task, lowered);
    if (!workload) continue;
    digests.push_back(workload->digest);
    if (entered_.contains(workload->digest)) continue;
    tuner_.add(*workload,
               calls_library(task.variants.front()) ? kBehindTheLibrary * weight : weight);
  }
  entered_.insert_range(digests);
  return digests;
}

TuningReport Tuning::run(double seconds, std::vector<std::string>& notes) {
  const auto phase = context_.budget.enter(Phase::Tuning);
  const Deadline deadline(seconds);
  TuningReport report;
  tuner_.run(deadline, [&](const tuner::Tuner::Round& round) {
    const auto& [workload, history, measurements] = round;
    report.measurements += measurements;
    context_.budget.show(std::min(deadline.elapsed() / seconds, 1.0));
    context_.observer.detail(fmt::format("{}: {:.3f} -> {:.3f} ms after {} candidates",
                                         workload.label, history.default_ms, history.best_ms(),
                                         history.records.size()));
    return true;
  });
  report.seconds = deadline.elapsed();
  const std::vector<std::string>& faults = tuner_.faults();
  report.failures = faults.size();
  for (const std::string& fault : faults) context_.observer.detail(fault);
  if (!faults.empty()) {
    notes.push_back(fmt::format("{} of the tuner's measurements failed. The first was of {}",
                                faults.size(), faults.front()));
  }
  if (!deadline.passed()) notes.emplace_back("The tuner stopped early, with nothing more to try.");
  return report;
}

std::optional<double> Tuning::best_ms(std::span<const Digest> workloads) const {
  double sum = 0;
  for (const Digest& workload : workloads) {
    if (tuner_.history(workload).default_ms == 0) return std::nullopt;
    sum += tuner_.history(workload).best_ms();
  }
  return sum;
}

void Tuning::add_variants(LoweredModule& lowered) {
  enter(lowered);
  if (!has_records()) return;
  for (Task& task : lowered.tasks) {
    const std::optional<tuner::Workload>& workload = workload_of(task, lowered);
    if (!workload) continue;
    for (const tuner::Record* record :
         tuner_.history(workload->digest).winners() | std::views::take(kTracesToTry)) {
      // A record that is damaged would be filled in with choices that nothing has checked.
      tuner::Random unused;
      if (to_text(individual_of(*workload, *backend_.space, record->trace, unused).trace) !=
          to_text(record->trace))
        continue;
      Variant variant =
          tuner::variant_of(record->trace, task.group, *backend_.space, lowered, backend_);
      for (Launch& launch : variant) launch.label += ", tuned";
      task.variants.push_back(std::move(variant));
      ++task.tuned;
    }
    sign(task);
  }
}

}  // namespace tensormend::native
