#include "optimizer/measure/local_measurer.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/machine.h"
#include "base/parallel.h"
#include "runtime/cpu/timing.h"
#include "runtime/measure/contention.h"
#include "runtime/ort/feed.h"

namespace tensormend {
namespace {

/// The doubt about a ratio of times that were not taken in turns.
constexpr double kNoiseAlone = 0.1;
constexpr int kMostJobsAtOnce = 8;

struct LoadedProbe {
  [[nodiscard]] Timed timed(native::Weights weights) const {
    if (plan) return [=, this] { return plan->time(weights); };
    return [this] { return model.time(feed); };
  }

  std::unique_ptr<native::PlanSession> plan;
  Runner model;
  Feed feed;
};

/// False if it cannot run. The threads of a new session on ONNX Runtime spin until its first run,
/// and would disturb the jobs before its own.
bool warm_up(const LoadedProbe& probe) try {
  if (!probe.model.time && !probe.plan) return false;
  probe.timed(native::Weights::Warm)();
  return true;
} catch (const OrtError&) {
  return false;
}

/// Loads the probes of `requests`, and lets go of all others. One that cannot run stays out.
void load_probes(std::span<const Request* const> requests, const OnnxRuntime& runtime,
                 std::map<Digest, LoadedProbe>& loaded) {
  std::map<Digest, LoadedProbe> kept;
  std::vector<const Probe*> missing;
  for (const Request* request : requests) {
    for (const Probe& probe : request->probes) {
      kept.insert(loaded.extract(probe.digest));
      const auto is_it = [&](const Probe* other) { return other->digest == probe.digest; };
      if (!kept.contains(probe.digest) && std::ranges::none_of(missing, is_it))
        missing.push_back(&probe);
    }
  }
  loaded = std::move(kept);
  native::cpu::rest_threads();
  std::vector<LoadedProbe> fresh(missing.size());
  std::vector<std::optional<native::Plan>> plans(missing.size());
  in_parallel(missing.size(), [&](size_t i) {
    try {
      Candidate built{missing[i]->build()};
      if (auto* plan = std::get_if<native::Plan>(&built.artifact)) {
        plans[i] = std::move(*plan);
        return;
      }
      const auto* compiled = std::get_if<ModelWithLibrary>(&built.artifact);
      fresh[i] = {
          .model = built.load(runtime),
          .feed = filler_feed(compiled != nullptr ? compiled->model
                                                  : std::get<onnx_io::Model>(built.artifact))};
    } catch (const OrtError&) {
      fresh[i] = {};
    } catch (const OutOfTime&) {
      fresh[i] = {};
    }
  });
  for (const auto& [probe, own, plan] : std::views::zip(missing, fresh, plans)) {
    // A session belongs to the thread that runs it.
    if (plan) own.plan = std::make_unique<native::PlanSession>(session_on_zeros(std::move(*plan)));
    if (warm_up(own)) loaded[probe->digest] = std::move(own);
  }
}

native::Numbers run_job(const native::Job& job, std::span<const LoadedProbe* const> probes,
                        const Deadline& deadline) try {
  if (job.kind == "time") return {typical_ms(probes[0]->timed(job.weights), job.rules.seconds)};
  if (job.kind == "race") {
    RaceRules rules = job.rules;
    rules.warm = true;
    return native::numbers_of(race(probes[0]->timed(job.weights), probes[1]->timed(job.weights),
                                   rules, deadline.remaining()));
  }
  return native::numbers_of(time_variants(*probes[0]->plan, job.entries,
                                          std::min(job.rules.seconds, deadline.remaining())));
} catch (const OrtError&) {
  return {};
}

}  // namespace

void LocalMeasurer::run(std::span<const Request* const> requests, const Digest& /*batch*/,
                        const Deadline& deadline) {
  const int at_once = std::min(2 * available_cores(), kMostJobsAtOnce);
  std::map<Digest, LoadedProbe> loaded;
  for (const auto some : std::views::chunk(requests, at_once)) {
    if (deadline.passed()) return;
    load_probes(some, runtime_, loaded);
    for (const Request* request : some) {
      std::vector<const LoadedProbe*> probes;
      for (const Probe& probe : request->probes) {
        if (loaded.contains(probe.digest)) probes.push_back(&loaded.at(probe.digest));
      }
      if (probes.size() < request->probes.size()) continue;
      if (deadline.passed() && request != requests.front()) return;
      const Contention contention;
      const native::Numbers numbers = run_job(request->job, probes, deadline);
      const bool lasting = !contention.disturbed() && deadline.remaining() > contention.seconds();

      // This one job decides all of a plan's kernels.
      if (!lasting && !request->job.entries.empty()) mark_unsteady();
      if (!numbers.empty()) record(*request, numbers, lasting);
    }
  }
}

double LocalMeasurer::time_alone(Candidate& candidate, const Feed& feed, const TrialRules& rules) {
  if (!candidate.ms_alone) {
    candidate.ms_alone = typical_ms(std::bind_front(candidate.load(runtime_).time, std::cref(feed)),
                                    std::min(rules.race.seconds / 4, rules.most_seconds));
  }
  if (candidate.too_large_to_race()) candidate.runner.reset();
  return *candidate.ms_alone;
}

Race LocalMeasurer::race(Candidate& first, Candidate& second, const Feed& feed,
                         const TrialRules& rules) {
  if (&first == &second || first.too_large_to_race() || second.too_large_to_race()) {
    const double after = time_alone(second, feed, rules);
    const double before = time_alone(first, feed, rules);
    return {before / after, &first == &second ? 0 : kNoiseAlone, {before, after}};
  }
  for (Candidate* side : {&first, &second}) {
    if (!side->runner) side->load(runtime_).time(feed);
  }
  const std::array runners{&first.load(runtime_), &second.load(runtime_)};
  const bool on_device = runners[0]->time_on_device && runners[1]->time_on_device;
  std::array<double, 2> shortest{};
  shortest.fill(std::numeric_limits<double>::infinity());
  const auto timed = [&](size_t side) {
    if (!on_device) runners[1 - side]->rest();
    const double ms = (on_device ? runners[side]->time_on_device : runners[side]->time)(feed);
    shortest[side] = std::min(shortest[side], ms);
    return ms;
  };
  const Contention contention;
  const Race result = tensormend::race(std::bind_front(timed, 0), std::bind_front(timed, 1),
                                       rules.race, rules.most_seconds);
  if (!contention.disturbed()) return result;
  mark_unsteady();
  return {.speedup = shortest[0] / shortest[1], .noise = result.noise, .ms = shortest};
}

std::optional<Race> LocalMeasurer::try_out(Candidate& candidate, Candidate* incumbent,
                                           OutputCheck& check, const TrialRules& rules) {
  if (!candidate.error) candidate.error = check.error_of(candidate.load(runtime_).run);
  if (incumbent != nullptr && candidate.error->within(rules.allowed_error))
    return race(*incumbent, candidate, check.first().feed, rules);
  if (candidate.too_large_to_race()) candidate.runner.reset();
  return std::nullopt;
}

}  // namespace tensormend
