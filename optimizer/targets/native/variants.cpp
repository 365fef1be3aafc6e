#include "optimizer/targets/native/variants.h"

#include <algorithm>
#include <ranges>

#include "cache/table.h"
#include "compiler/assemble.h"

namespace tensormend::native {
namespace {

/// Another variant must save this much. oneDNN must save more, since it allocates as it runs.
constexpr double kHandicap = 1.025;
constexpr double kLibraryHandicap = 1.05;
/// Of a module's estimated time, for all tasks with one signature.
constexpr double kLeastShare = 0.015;
constexpr double kSecondsToTime = 1.5;

Table<size_t> table_of_picks(const Backend& backend, Database& database) {
  return {database, "way", target_name(backend.build, backend.device.name)};
}

double estimated_time(const Task& task, const LoweredModule& lowered, const Rates& rates) {
  double time = 0;
  for (const Launch& launch : task.variants.front()) time += launch.multiply_adds;
  for (const Stage& stage : task.group.stages) {
    time += rates.element * size_of(lowered.values[stage.nest.store.buffer].shape());
    for (const Access& factor : stage.nest.factors()) {
      const Value& value = lowered.values[factor.buffer];
      time += value.constant() ? rates.weight * size_of(value.shape()) : 0;
    }
  }
  return time;
}

/// The tasks that are worth a trial and have had none, one for each signature, the longest first.
std::vector<const Task*> open_tasks(const LoweredModule& lowered, const Backend& backend,
                                    const Table<size_t>& picks) {
  std::map<Digest, std::pair<double, const Task*>> by_signature;
  double total = 0;
  for (const Task& task : lowered.tasks) {
    const double time = estimated_time(task, lowered, backend.rates);
    total += time;
    by_signature.try_emplace(task.signature, 0, &task).first->second.first += time;
  }
  std::vector entries(std::from_range, std::views::values(by_signature));
  std::ranges::stable_sort(entries, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<const Task*> open;
  for (const auto& [time, task] : entries) {
    const bool matters = time >= kLeastShare * total || task->tuned > 0;
    if (matters && task->variants.size() > 1 && !picks.find(task->signature)) open.push_back(task);
  }
  return open;
}

/// The signatures of the tasks whose variants have their kernels when the deadline comes.
std::set<Digest> compile_variants(const LoweredModule& lowered, std::span<const Task* const> tasks,
                                  const Backend& backend, const Deadline& deadline) {
  constexpr size_t kTasksAtOnce = 6;
  std::set<Digest> ready;
  for (const auto some : std::views::chunk(tasks, kTasksAtOnce)) {
    if (deadline.passed()) break;
    std::vector<Launch> launches;
    for (const Task* task : some) {
      launches.append_range(std::views::join(task->variants));
      ready.insert(task->signature);
    }
    backend.link(kernels_of(lowered, launches));
  }
  return ready;
}

Request request_for(const LoweredModule& lowered, const std::set<Digest>& ready,
                    const Backend& backend) {
  Digest digest;
  for (const Task& task : lowered.tasks)
    digest = digest.then(task.signature).then({.low = ready.count(task.signature)});
  const VariantTrial trial(lowered, ready);
  const auto build = [&, launches = trial.launches] {
    return assemble_stand_in(lowered, launches, backend.link);
  };
  return {{.kind = "ways",
           .build = backend.build,
           .label = "the model's kernels",
           .rules = {.seconds = kSecondsToTime},
           .entries = trial.entries},
          backend.device.name,
          {{digest, build}}};
}

/// By signature, for the tasks that a trial has timed.
std::map<Digest, size_t> fastest_in(const VariantTimes& times, const LoweredModule& lowered,
                                    const Backend& backend, const Observer& observer) {
  if (times.size() != lowered.tasks.size()) return {};
  std::map<Digest, std::pair<const Task*, std::vector<double>>> totals;
  for (const auto& [task, ms] : std::views::zip(lowered.tasks, times)) {
    if (ms.size() < 2 || ms.size() != task.variants.size()) continue;
    auto& sums = totals.try_emplace(task.signature, &task, ms.size()).first->second.second;
    std::ranges::transform(sums, ms, sums.begin(), std::plus());
  }
  std::map<Digest, size_t> fastest;
  for (auto& [task, ms] : std::views::values(totals)) {
    observer.detail(fmt::format("{}: {::.3f} ms", task->variants.front().front().label, ms));
    for (size_t i = 1; i < ms.size(); ++i) {
      const bool allocates = !backend.library.leads && calls_library(task->variants[i]);
      ms[i] *= allocates ? kLibraryHandicap : kHandicap;
    }
    fastest[task->signature] = std::ranges::min_element(ms) - ms.begin();
  }
  return fastest;
}

}  // namespace

VariantTrial::VariantTrial(const LoweredModule& lowered, const std::set<Digest>& signatures) {
  for (const Task& task : lowered.tasks) {
    auto& own =
        entries.emplace_back(signatures.contains(task.signature) ? task.variants.size() : 1);
    for (const auto& [variant, entry] : std::views::zip(task.variants, own)) {
      for (const Launch& launch : variant) {
        if (!std::holds_alternative<KernelCall>(launch.work) &&
            !std::holds_alternative<LibraryCall>(launch.work))
          continue;
        entry.push_back(launches.size());
        launches.push_back(launch);
      }
    }
  }
}

std::vector<size_t> stored_variants(const LoweredModule& lowered, const Backend& backend,
                                    Database& database) {
  const Table<size_t> stored = table_of_picks(backend, database);
  std::vector<size_t> picks;
  for (const Task& task : lowered.tasks)
    picks.push_back(task.variants.size() == 1 ? 0 : stored.find(task.signature).value_or(0));
  return picks;
}

std::vector<std::vector<size_t>> pick_variants(std::span<const LoweredModule> modules,
                                               const Backend& backend, Measurer& measurer,
                                               const Context& context) {
  const Table<size_t> stored = table_of_picks(backend, context.database);
  // A run that waits must ask the same question again.
  const Deadline deadline =
      measurer.series() ? Deadline::never() : context.budget.until(Phase::Kernels);
  std::vector<Request> requests;
  std::vector<const LoweredModule*> asked;
  for (const LoweredModule& lowered : modules) {
    const std::set<Digest> ready = compile_variants(lowered, open_tasks(lowered, backend, stored),
                                                    backend, deadline.share(0.6));
    if (ready.empty()) continue;
    requests.push_back(request_for(lowered, ready, backend));
    asked.push_back(&lowered);
  }
  const std::vector<Numbers> results =
      measurer.measure(requests, context.budget.until(Phase::Validation));
  std::map<Digest, size_t> fresh;
  for (const auto& [lowered, numbers] : std::views::zip(asked, results)) {
    fresh.merge(fastest_in(variant_times_from(numbers).value_or(VariantTimes()), *lowered, backend,
                           context.observer));
  }
  if (measurer.steady()) {
    context.database.in_one_transaction([&] {
      for (const auto& [signature, pick] : fresh) stored.store(signature, pick);
    });
  }
  std::vector<std::vector<size_t>> picks;
  for (const LoweredModule& lowered : modules) {
    picks.push_back(stored_variants(lowered, backend, context.database));
    for (const auto& [task, pick] : std::views::zip(lowered.tasks, picks.back())) {
      if (fresh.contains(task.signature)) pick = fresh.at(task.signature);
    }
  }
  return picks;
}

}  // namespace tensormend::native
