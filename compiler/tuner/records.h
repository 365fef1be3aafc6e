#pragma once

#include "cache/database.h"
#include "compiler/tuner/trace.h"

namespace tensormend::native::tuner {

struct Record {
  Trace trace;
  /// Over the default schedule, raced in turns with it. Zero if it failed or gave other values.
  double speedup = 0;
  int races = 1;  ///< That it is the mean of.
};

/// Of two timings of one kernel, where zero is none. Noise only ever adds time.
inline double least_time(double a, double b) { return a == 0 || (b > 0 && b < a) ? b : a; }

/// All that has been measured of one workload on one target.
struct History {
  double default_ms = 0;        ///< Zero until it is measured.
  std::vector<Record> records;  ///< The fastest first.

  /// A trace that is there already gets the mean.
  void add(const Trace& trace, double speedup);
  /// Adds the traces that only `other` has, and takes its figure where that has had more races. A
  /// trace that has failed in either stays ruled out.
  void take_in(const History& other);
  /// Those that beat the default in the mean of several races, the fastest first.
  [[nodiscard]] std::vector<const Record*> winners() const;
  /// Of the first of those, or else of the default.
  [[nodiscard]] double best_ms() const;
};

/// The kind of a history in the database.
constexpr const char* kHistoryKind = "traces";

/// Lines that cannot be read are left out.
History load_history(Database& database, const Digest& workload, std::string_view target);
void store_history(Database& database, const Digest& workload, std::string_view target,
                   const History& history);
/// The `Database::Join` of two stored histories.
std::string join_histories(const std::string& own, const std::string& other);

}  // namespace tensormend::native::tuner
