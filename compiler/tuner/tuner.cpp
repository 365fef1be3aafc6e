#include "compiler/tuner/tuner.h"

#include <algorithm>
#include <ranges>

namespace tensormend::native::tuner {
namespace {

constexpr size_t kRound = 12;
constexpr size_t kShortRound = kRound / 4;
/// A model that has seen fewer knows less than the modules' odds.
constexpr size_t kLeastExamples = kRound;
constexpr size_t kParents = 6;
/// The share of its time that a kernel's first round is expected to save.
constexpr double kFirstGain = 0.05;
/// A leader is raced until its mean has this many races, since the best of many has had luck.
constexpr int kRacesOfALeader = 4;
/// A kernel is given up after this many batches in a row without any result.
constexpr int kMostFailures = 2;

}  // namespace

Tuner::Tuner(const Space& space, Measure measure, Database& database, Settings settings)
    : space_(space),
      measure_(std::move(measure)),
      database_(database),
      settings_(std::move(settings)),
      random_(settings_.seed) {}

void Tuner::add(Workload workload, double weight) {
  const Digest digest = workload.digest;
  if (!entries_.contains(digest)) {
    entries_[digest] = {std::move(workload), load_history(database_, digest, settings_.target)};
    // A run that resumes must not sample the same again.
    random_.discard(history(digest).records.size());
  }
  entries_.at(digest).weight += weight;
}

const History& Tuner::history(const Digest& workload) const {
  return entries_.at(workload).history;
}

bool Tuner::has_records() const {
  return std::ranges::any_of(std::views::values(entries_),
                             [](const Entry& entry) { return entry.history.default_ms > 0; });
}

double Tuner::best_ms() const {
  double sum = 0;
  for (const Entry& entry : std::views::values(entries_))
    sum += entry.weight * entry.history.best_ms();
  return sum;
}

double Tuner::promise_of(const Entry& entry) {
  const double rounds = static_cast<double>(entry.history.records.size()) / kRound;
  return entry.weight * entry.history.best_ms() * (entry.recent_gain + kFirstGain / (1 + rounds));
}

Tuner::Entry* Tuner::most_promising(const std::function<bool(const Entry&)>& wanted) {
  Entry* best = nullptr;
  for (Entry& entry : std::views::values(entries_)) {
    if (entry.exhausted || entry.history.default_ms == 0 || !wanted(entry)) continue;
    if (best == nullptr || promise_of(entry) > promise_of(*best)) best = &entry;
  }
  return best;
}

const Individual& Tuner::individual_of(Entry& entry, const Record& record) {
  const std::string text = to_text(record.trace);
  if (!entry.individuals.contains(text)) {
    entry.individuals[text] = tuner::individual_of(entry.workload, space_, record.trace, random_);
  }
  return entry.individuals.at(text);
}

CostModel Tuner::model_for(const Entry& entry) {
  if (settings_.strategy == Strategy::Random) return CostModel();
  std::vector<Example> examples;
  for (Entry& other : std::views::values(entries_)) {
    if (settings_.strategy == Strategy::Families && other.workload.family != entry.workload.family)
      continue;
    for (const std::vector<Record>& records = other.history.records;
         const Record& record : records) {
      const double score = record.speedup / std::max(records.front().speedup, 1.0);
      examples.push_back({individual_of(other, record).features, static_cast<float>(score)});
    }
  }
  return examples.size() < kLeastExamples ? CostModel() : CostModel(examples);
}

std::vector<Trace> Tuner::parents_for(const Entry& entry) const {
  std::vector<Trace> parents(std::from_range, entry.history.records | std::views::take(kParents) |
                                                  std::views::transform(&Record::trace));
  if (settings_.strategy != Strategy::Families) return parents;
  // A sibling's sites have the same names, so its best trace replays here as far as it fits.
  std::vector<const Record*> best;
  for (const Entry& other : std::views::values(entries_)) {
    if (&other != &entry && other.workload.family == entry.workload.family &&
        !other.history.records.empty()) {
      best.push_back(&other.history.records.front());
    }
  }
  std::ranges::stable_sort(best, std::greater(), &Record::speedup);
  for (const Record* record : best | std::views::take(kParents)) parents.push_back(record->trace);
  return parents;
}

void Tuner::measure(Entry& entry, const std::vector<Trace>& traces) {
  const Timings timings = measure_(entry.workload, traces);
  for (const std::string& fault : timings.faults)
    faults_.push_back(fmt::format("{}: {}", entry.workload.label, fault));
  // If even the default fails, that says nothing about the candidates.
  entry.failures = timings.default_ms == 0 ? entry.failures + 1 : 0;
  entry.exhausted = entry.failures == kMostFailures;
  if (timings.default_ms == 0) return;
  // Another process may be tuning the same kernel.
  database_.in_one_transaction([&] {
    History& history = entry.history;
    history.take_in(load_history(database_, entry.workload.digest, settings_.target));
    history.default_ms = least_time(history.default_ms, timings.default_ms);
    for (const auto& [trace, speedup] : std::views::zip(traces, timings.speedups)) {
      if (speedup) history.add(trace, *speedup);
    }
    store_history(database_, entry.workload.digest, settings_.target, history);
  });
}

size_t Tuner::play_round(Entry& entry, size_t count) {
  const History& history = entry.history;
  const double before = history.best_ms() / history.default_ms;
  std::set<Digest> known;
  for (const Record& record : history.records) known.insert(individual_of(entry, record).kernels);
  std::vector<Trace> traces;
  for (Individual& chosen : evolve(entry.workload, space_, model_for(entry), parents_for(entry),
                                   known, count, random_)) {
    traces.push_back(chosen.trace);
    entry.individuals[to_text(traces.back())] = std::move(chosen);
  }
  entry.exhausted = traces.empty();
  if (entry.exhausted) return 0;
  measure(entry, traces);
  size_t measurements = traces.size();
  traces.clear();
  for (const Record& leader : history.records | std::views::take(2)) {
    if (leader.speedup > 1 && leader.races < kRacesOfALeader) traces.push_back(leader.trace);
  }
  if (!traces.empty()) measure(entry, traces);
  measurements += traces.size();
  const double gain = std::max(1 - history.best_ms() / history.default_ms / before, 0.0);
  entry.recent_gain = (entry.recent_gain + gain) / 2;
  return measurements;
}

void Tuner::run(const Deadline& deadline, const std::function<bool(const Round&)>& go_on) {
  std::vector<Entry*> untimed;
  for (Entry& entry : std::views::values(entries_)) {
    if (entry.history.default_ms == 0) untimed.push_back(&entry);
  }
  std::ranges::stable_sort(untimed, std::greater(), [](const Entry* entry) {
    return entry->weight * entry->workload.multiply_adds;
  });
  auto next = untimed.begin();
  const auto survey_one = [&] {
    if (next == untimed.end()) return false;
    measure(**next++, {});
    return true;
  };
  for (const Deadline to_survey = deadline.share(0.3); survey_one() && !to_survey.passed();) {
  }
  const auto played = [&](Entry& entry, size_t count) {
    const size_t measurements = play_round(entry, count);
    return go_on({entry.workload, entry.history, measurements}) && !deadline.passed();
  };
  for (bool more = true; more;) {
    const bool surveyed = survey_one();
    Entry* entry = most_promising([](const Entry&) { return true; });
    more = entry == nullptr ? surveyed && !deadline.passed() : played(*entry, kRound);
    if (!more || entry == nullptr || settings_.strategy != Strategy::Families) continue;
    // Foresee tuning: the model has just learnt, so a few of its guesses for a sibling go far.
    Entry* sibling = most_promising([&](const Entry& other) {
      return &other != entry && other.workload.family == entry->workload.family;
    });
    if (sibling != nullptr) more = played(*sibling, kShortRound);
  }
}

}  // namespace tensormend::native::tuner
