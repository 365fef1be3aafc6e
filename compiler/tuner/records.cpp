#include "compiler/tuner/records.h"

#include <algorithm>
#include <ranges>
#include <sstream>

#include "base/error.h"

namespace tensormend::native::tuner {
namespace {

History parse_history(const std::string& stored) {
  std::istringstream lines(stored);
  History history;
  if (!(lines >> history.default_ms) || history.default_ms <= 0) return {};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Record record;
    std::string text;
    if (!(words >> record.speedup >> record.races) || record.speedup < 0 || record.races < 1)
      continue;
    std::getline(words >> std::ws, text);
    if (std::optional<Trace> trace = parse_trace(text)) {
      record.trace = std::move(*trace);
      history.records.push_back(std::move(record));
    }
  }
  std::ranges::stable_sort(history.records, std::greater(), &Record::speedup);
  return history;
}

std::string text_of(const History& history) {
  std::string text = fmt::format("{}\n", history.default_ms);
  for (const auto& [trace, speedup, races] : history.records) {
    text += fmt::format("{} {} {}\n", speedup, races, to_text(trace));
  }
  return text;
}

}  // namespace

void History::add(const Trace& trace, double speedup) {
  const auto known = std::ranges::find(records, to_text(trace),
                                       [](const Record& record) { return to_text(record.trace); });
  if (known == records.end()) {
    records.push_back({trace, speedup});
  } else {
    // One wrong result is enough to rule it out.
    known->speedup = speedup == 0 || known->speedup == 0
                         ? 0
                         : known->speedup + (speedup - known->speedup) / (known->races + 1);
    ++known->races;
  }
  std::ranges::stable_sort(records, std::greater(), &Record::speedup);
}

void History::take_in(const History& other) {
  default_ms = least_time(default_ms, other.default_ms);
  std::map<std::string, size_t> places;
  for (const auto& [i, record] : std::views::enumerate(records)) places[to_text(record.trace)] = i;
  for (const Record& record : other.records) {
    const auto [place, is_new] = places.emplace(to_text(record.trace), records.size());
    if (is_new) records.push_back(record);
    Record& own = records[place->second];
    if (own.speedup != 0 && (record.speedup == 0 || record.races > own.races)) own = record;
  }
  std::ranges::stable_sort(records, std::greater(), &Record::speedup);
}

std::vector<const Record*> History::winners() const {
  std::vector<const Record*> found;
  for (const Record& record : records) {
    if (record.speedup > 1 && record.races > 1) found.push_back(&record);
  }
  return found;
}

double History::best_ms() const {
  const std::vector<const Record*> best = winners();
  return best.empty() ? default_ms : default_ms / best.front()->speedup;
}

History load_history(Database& database, const Digest& workload, std::string_view target) {
  return parse_history(database.find({kHistoryKind, workload, target}).value_or(""));
}

void store_history(Database& database, const Digest& workload, std::string_view target,
                   const History& history) {
  database.store({kHistoryKind, workload, target}, text_of(history));
}

std::string join_histories(const std::string& own, const std::string& other) {
  History history = parse_history(own);
  history.take_in(parse_history(other));
  return text_of(history);
}

}  // namespace tensormend::native::tuner
