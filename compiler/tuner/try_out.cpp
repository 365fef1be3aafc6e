#include "compiler/tuner/try_out.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/process.h"
#include "base/scratch_folder.h"
#include "compiler/tuner/records.h"
#include "runtime/jobs/folder.h"

namespace tensormend::native::tuner {
namespace {

namespace fs = std::filesystem;

constexpr RaceRules kRace{.min_rounds = 7, .seconds = 0.03, .hopeless_below = 0.85};
/// Schedules differ only in the order of their sums.
constexpr double kTolerance = 1e-4;

fs::path program_for(const fs::path& runner) {
  if (!runner.empty()) return runner;
  std::error_code error;
  const fs::path beside =
      fs::read_symlink("/proc/self/exe", error).parent_path() / "tensormend-run";
  return exists(beside, error) ? beside : beside.filename();
}

/// A workload's variants as plans that compute the same from the same inputs. Weights are inputs
/// too, which a first launch packs, so no plan has to carry them.
class Batch {
 public:
  Batch(const Workload& workload, const Testbed& bed)
      : bed_(bed),
        lowered_{.values = workload.values,
                 .outline = {bed.backend.target, bed.backend.architecture, bed.backend.threads}} {
    for (size_t value = 0; value < workload.values.size(); ++value) {
      const auto writes = [&](const Stage& stage) { return stage.nest.store.buffer == value; };
      const bool result = writes(workload.group.stages.back());
      const Port port{"", workload.values[value].type, {workload.values[value].extent()}, value};
      // A stage may write a part of its result only.
      if (result || std::ranges::none_of(workload.group.stages, writes))
        lowered_.outline.inputs.push_back(port);
      if (result) lowered_.outline.outputs.push_back(port);
    }
  }

  LoweredModule& lowered() { return lowered_; }

  /// Call it once all variants are there.
  std::vector<Plan> plans(std::span<const Variant> variants) {
    for (const Port& port : lowered_.outline.inputs) {
      Value& value = lowered_.values[port.buffer];
      if (value.constant()) value = {.extents = value.extents, .type = value.type, .pinned = true};
    }
    for (Value& value : lowered_.values) value.pinned |= value.constant();
    std::vector<Variant> whole;
    for (const Variant& variant : variants) whole.push_back(chain(packing_for(variant), variant));
    const std::string code =
        bed_.link(kernels_of(lowered_, {std::vector(std::from_range, std::views::join(whole))}));
    std::vector<Plan> all;
    for (Variant& launches : whole) {
      all.push_back(assemble_stand_in(lowered_, std::move(launches),
                                      [&](const auto&) -> const std::string& { return code; }));
    }
    return all;
  }

 private:
  Variant packing_for(const Variant& variant) {
    std::set<size_t> buffers;
    for (const Launch& launch : variant)
      for_each_buffer(launch, [&](size_t buffer) { buffers.insert(buffer); });
    Variant launches;
    for (const size_t buffer : buffers) {
      if (!lowered_.packings.contains(buffer)) continue;
      Access element = lowered_.packings.at(buffer);
      element.where.require_inside(element.at, lowered_.values[element.buffer].shape());
      Stage copy{Nest::over(buffer, lowered_.values[buffer].shape()), "packing"};
      copy.nest.value = load(element);
      launches.append_range(default_variant({{copy}}, lowered_, bed_.backend));
    }
    return launches;
  }

  const Testbed& bed_;
  LoweredModule lowered_;
};

/// One trace does not compile, and must not take the others with it.
Timings one_by_one(const Testbed& bed, const Workload& workload, std::span<const Trace> traces) {
  Timings all;
  for (const Trace& trace : traces) {
    const Timings one = bed(workload, {&trace, 1});
    all.default_ms = least_time(all.default_ms, one.default_ms);
    all.speedups.append_range(one.speedups);
    all.faults.append_range(one.faults);
  }
  return all;
}

/// What the runner has said of a batch of `count` traces. `ending` is its output.
Timings timings_in(const JobResults& results, size_t count, const std::string& ending) {
  Timings timings{.speedups = std::vector<std::optional<double>>(count)};
  for (const JobResult& result : results.results) {
    std::string fault = result.failure;
    double speedup = 0;
    if (const std::optional<Check> check = check_from(numbers_in(result.numbers), 1)) {
      timings.default_ms = least_time(timings.default_ms, check->race.ms[0]);
      const Distance& error = check->errors.front();
      if (error.vacuous) {
        fault = "no input gives results that could be compared";
      } else if (!error.within(kTolerance)) {
        fault = fmt::format("its results differ by {:.2g}", error.severity());
      } else {
        speedup = check->race.speedup;
      }
    }
    if (speedup == 0) timings.faults.push_back(fault);
    if (result.subject.low > 0) timings.speedups.at(result.subject.low - 1) = speedup;
  }
  for (size_t i = results.results.size(); i < std::max<size_t>(count, 1); ++i)
    timings.faults.push_back("the runner failed: " + ending);
  return timings;
}

/// The launches of a plan that are its variant's own.
std::vector<size_t> last_launches(const Plan& plan, const Variant& variant) {
  return {std::from_range,
          std::views::iota(plan.launches.size() - variant.size(), plan.launches.size())};
}

}  // namespace

void require_runner(const fs::path& runner) {
  const fs::path program = program_for(runner);
  if (const ProcessResult ran = run_process({program, "--version"}); !ran.succeeded) {
    throw SystemError("the tuner cannot measure with {}: {}", program.string(), ran.output);
  }
}

Timings Testbed::operator()(const Workload& workload, std::span<const Trace> traces) const try {
  Batch batch(workload, *this);
  std::vector<Variant> variants{default_variant(workload.group, batch.lowered(), backend)};
  std::vector<Plan> plans;
  try {
    for (const Trace& trace : traces)
      variants.push_back(variant_of(trace, workload.group, space, batch.lowered(), backend));
    plans = batch.plans(variants);
  } catch (const std::exception& error) {
    if (traces.size() > 1) return one_by_one(*this, workload, traces);
    if (traces.empty()) return {.faults = {error.what()}};
    // A compiler's failure may pass. A schedule that is ill-formed stays so.
    const bool may_pass = dynamic_cast<const SystemError*>(&error) != nullptr;
    return {(*this)(workload, {}).default_ms,
            {may_pass ? std::nullopt : std::optional(0.0)},
            {error.what()}};
  }

  const ScratchFolder scratch;
  const JobFolder folder(scratch.path());
  JobList list{backend.target};
  const std::string baseline = folder.add(plans.front());
  for (size_t i = traces.empty() ? 0 : 1; i < plans.size(); ++i) {
    Job job{.kind = "try",
            .subject = {.low = i},
            .label = workload.label,
            .plans = {baseline},
            .weights = weights,
            .rules = kRace,
            .entries = {{last_launches(plans.front(), variants.front())}},
            .time_limit = seconds_to_hang + workload.multiply_adds / 1e8};
    if (i > 0) {
      job.plans.push_back(folder.add(plans[i]));
      job.entries.front().push_back(last_launches(plans[i], variants[i]));
    }
    list.jobs.push_back(std::move(job));
  }
  folder.write(list);
  const double seconds = static_cast<double>(plans.size() + 1) * list.jobs.front().time_limit;
  const ProcessResult ran = run_process({program_for(runner), "measure", scratch.path(), "--quiet"},
                                        seconds + Job().time_limit);
  return timings_in(folder.results().value_or(JobResults()), traces.size(), ran.output);
} catch (const SystemError& error) {
  return {0, std::vector<std::optional<double>>(traces.size()), {error.what()}};
}

}  // namespace tensormend::native::tuner
