#include "runtime/jobs/measure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/deadline.h"
#include "runtime/jobs/workers.h"

namespace tensormend::native {
namespace {

constexpr double kSecondsBetweenSaves = 2;

/// A job with its plans loaded, and their inputs set.
struct Loaded {
  const JobFolder& folder;
  const Job& job;
  const std::filesystem::path& ort_library;
  std::vector<PlanSession> sessions;

  void add(Plan plan) {
    PlanSession& session = sessions.emplace_back(session_on_zeros(std::move(plan), ort_library));
    const std::vector<Port>& ports = session.plan().inputs;
    for (size_t i = 0; i < std::min(ports.size(), job.inputs.size()); ++i)
      session.set_input(ports[i].name, folder.array(job.inputs[i]));
  }

  Timed timed(size_t i) {
    if (job.kind != "try") return [this, i] { return sessions[i].time(job.weights); };
    return [this, i] {
      std::vector<double> ms(sessions[i].plan().launches.size());
      sessions[i].run_timed(job.entries.at(0).at(i), ms, job.weights);
      return std::reduce(ms.begin(), ms.end());
    };
  }
};

Numbers run_time(Loaded& loaded) { return {typical_ms(loaded.timed(0), loaded.job.rules.seconds)}; }

Race race_of(Loaded& loaded) {
  if (loaded.sessions.size() == 2) return race(loaded.timed(0), loaded.timed(1), loaded.job.rules);
  const double ms = run_time(loaded).front();
  return {.ms = {ms, ms}};
}

VariantTimes variant_times(Loaded& loaded) {
  const size_t launches = loaded.sessions[0].plan().launches.size();
  const auto fits = [&](const std::vector<size_t>& variant) {
    return variant.empty() || std::ranges::max(variant) < launches;
  };
  for (const auto& variants : loaded.job.entries) {
    if (variants.empty() || !std::ranges::all_of(variants, fits))
      throw InputError("its variants are damaged");
  }
  return time_variants(loaded.sessions[0], loaded.job.entries, loaded.job.rules.seconds);
}

std::vector<Array> outputs_of(PlanSession& session) {
  session.run();
  std::vector<Array> outputs;
  while (outputs.size() < session.plan().outputs.size())
    outputs.push_back(session.output(outputs.size()));
  return outputs;
}

/// Inputs lie between -bound and bound, or if `positive` between 0 and bound.
struct Range {
  float bound;
  bool positive;
};

/// Each is tried until the results tell something. Small numbers come first, so that a long sum
/// saturates no function. The others get past a root, or a Relu after a large bias.
constexpr std::array kRanges{Range{0.25, false}, Range{0.25, true}, Range{4, false},
                             Range{64, false}};

/// The same numbers for each plan.
void fill_inputs(PlanSession& session, const Range& range) {
  uint64_t count = 0;
  for (size_t i = 0; i < session.plan().inputs.size(); ++i) {
    const Port& port = session.plan().inputs[i];
    const std::span bytes = session.input(i);
    if (port.type != ElementType::Float) {
      const Array indices =
          Array::generate(port.type, port.shape, [](int64_t at) { return at % 7; });
      std::ranges::copy(indices.bytes, bytes.begin());
      continue;
    }
    for (float& number :
         std::span(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float))) {
      number = static_cast<float>(static_cast<int32_t>(scramble(count++))) * 0x1p-31F * range.bound;
      if (range.positive) number = std::abs(number);
    }
  }
}

/// Whether it has several elements that are all the same.
bool is_flat(const Array& array) {
  const size_t width = size_of(array.type);
  return array.bytes.size() > width &&
         std::ranges::equal(array.bytes.subspan(width),
                            array.bytes.first(array.bytes.size() - width));
}

Numbers run_try(Loaded& loaded) {
  Distance error;
  for (const Range& range : kRanges) {
    for (PlanSession& session : loaded.sessions) fill_inputs(session, range);
    const std::vector<Array> expected = outputs_of(loaded.sessions.front());
    error = distance(outputs_of(loaded.sessions.back()), expected);
    error.vacuous |= std::ranges::any_of(expected, is_flat);
    if (!error.vacuous) break;
  }
  return numbers_of(Check{{error}, race_of(loaded)});
}

Numbers run_check(Loaded& loaded) {
  std::vector<Array> expected;
  for (const std::string& name : loaded.job.outputs) expected.push_back(loaded.folder.array(name));
  Check check;
  for (PlanSession& session : loaded.sessions) {
    check.errors.push_back(distance(outputs_of(session), expected));
  }
  check.race = race_of(loaded);
  return numbers_of(check);
}

Numbers run_best(Loaded& loaded) {
  const VariantTimes times = variant_times(loaded);
  const Plan trial = loaded.sessions[0].plan();
  loaded.sessions.clear();
  for (const bool fastest : {false, true}) {
    Plan plan = trial;
    plan.launches.clear();
    for (size_t task = 0; task < times.size(); ++task) {
      const auto pick = fastest ? std::ranges::min_element(times[task]) - times[task].begin() : 0;
      for (const size_t i : loaded.job.entries[task][pick])
        plan.launches.push_back(trial.launches[i]);
    }
    loaded.add(std::move(plan));
  }
  const size_t warnings =
      loaded.sessions[0].warnings().size() + loaded.sessions[1].warnings().size();
  return chain(run_check(loaded), Numbers{static_cast<double>(warnings)});
}

struct Kind {
  std::string_view name;
  size_t least_plans;
  size_t most_plans;
  Numbers (*run)(Loaded&);
};

constexpr std::array kKinds{
    Kind{"time", 1, 1, run_time},
    Kind{"race", 2, 2, [](Loaded& loaded) { return numbers_of(race_of(loaded)); }},
    Kind{"ways", 1, 1, [](Loaded& loaded) { return numbers_of(variant_times(loaded)); }},
    Kind{"best", 1, 1, run_best},
    Kind{"check", 1, 2, run_check},
    Kind{"try", 1, 2, run_try}};

Numbers run(const Job& job, const JobFolder& folder, const std::filesystem::path& ort_library) {
  const auto* kind = std::ranges::find(kKinds, job.kind, &Kind::name);
  if (kind == kKinds.end() || job.plans.size() < kind->least_plans ||
      job.plans.size() > kind->most_plans) {
    throw InputError("this release has no such job");
  }
  Loaded loaded{folder, job, ort_library};
  for (const std::string& name : job.plans) loaded.add(folder.plan(name));
  return kind->run(loaded);
}

Device device_for(const std::string& target) {
  const Platform& platform = platform_of(target);
  Outcome described;
  in_workers(
      1, [&](size_t) { return to_text(platform.describe()); },
      [](size_t) { return Job().time_limit; },
      [&](size_t, const Outcome& outcome) { described = outcome; });
  if (const std::optional<Device> device = device_in(described.text)) return *device;
  throw SystemError("{}", described.text);
}

bool answers(const JobResult& result, const Job& job) {
  return result.subject == job.subject && result.kind == job.kind && result.build == job.build;
}

}  // namespace

Measured measure(const JobFolder& folder, const std::filesystem::path& ort_library,
                 const std::function<void(double)>& progress) {
  const std::optional<JobList> list = folder.jobs();
  if (!list) {
    throw InputError("{} has no jobs; `tensormend compile --export-jobs` writes them",
                     folder.path().string());
  }
  Measured measured{device_for(list->target)};
  JobResults all = folder.results().value_or(JobResults());
  std::erase_if(all.results, [&](const JobResult& result) {
    return !result.failure.empty() || all.device.name != measured.device.name;
  });
  all.series = list->series;
  all.device = measured.device;
  const auto record = [&](const Job& job, const Outcome& outcome) {
    std::erase_if(all.results, [&](const JobResult& result) { return answers(result, job); });
    JobResult& result = all.results.emplace_back(job.kind, job.subject, job.build);
    (outcome.succeeded ? result.numbers : result.failure) = outcome.text;
    if (outcome.succeeded) return;
    measured.failures.push_back(fmt::format("{} of {}: {}", job.kind, job.label, outcome.text));
  };

  std::vector<const Job*> open;
  for (const Job& job : list->jobs) {
    const auto is_its = [&](const JobResult& result) { return answers(result, job); };
    if (job.kind != "round" && std::ranges::none_of(all.results, is_its)) open.push_back(&job);
  }
  Deadline to_save(kSecondsBetweenSaves);
  in_workers(
      open.size(), [&](size_t i) { return to_text(run(*open[i], folder, ort_library)); },
      [&](size_t i) { return open[i]->time_limit; },
      [&](size_t i, const Outcome& outcome) {
        record(*open[i], outcome);
        progress(static_cast<double>(i + 1) / static_cast<double>(open.size()));
        if (!to_save.passed()) return;
        folder.write(all);
        to_save = Deadline(kSecondsBetweenSaves);
      });
  const size_t failed = measured.failures.size();
  for (const Job& job : list->jobs) {
    if (job.kind != "round") continue;
    const bool counts = 2 * failed < list->jobs.size();
    record(job, {counts, counts ? fmt::to_string(failed) : "most of its jobs have failed"});
  }
  measured.done = list->jobs.size() - measured.failures.size();
  folder.write(all);
  return measured;
}

}  // namespace tensormend::native
