#pragma once

#include <map>

#include "base/deadline.h"
#include "compiler/tuner/evolve.h"
#include "compiler/tuner/records.h"
#include "compiler/tuner/try_out.h"

namespace tensormend::native::tuner {

/// How candidates are picked. All but the last are there to be compared with it.
enum class Strategy : uint8_t {
  Random,    ///< Fresh samples.
  OneModel,  ///< Evolution, with one cost model for all kernels.
  Families   ///< A cost model for each family, and after each round a short one on a sibling.
};

/// Spends measurements on a set of workloads, where they should save most. Each round's results go
/// into the database at once, and what that has is not measured again.
class Tuner {
 public:
  struct Settings {
    std::string target;  ///< As the database knows it.
    Strategy strategy = Strategy::Families;
    uint64_t seed = 0;
  };

  /// What a round has done.
  struct Round {
    const Workload& workload;
    const History& history;
    size_t measurements;
  };

  Tuner(const Space& space, Measure measure, Database& database, Settings settings);

  /// `weight` is how often it runs in the model, and adds up over calls.
  void add(Workload workload, double weight);
  /// Of one that has been added.
  [[nodiscard]] const History& history(const Digest& workload) const;
  /// Whether any has been measured, if only with its default schedule.
  [[nodiscard]] bool has_records() const;
  /// Why candidates have failed in this run, each with its kernel's label.
  [[nodiscard]] const std::vector<std::string>& faults() const { return faults_; }
  /// The weighted sum of the best times.
  [[nodiscard]] double best_ms() const;

  /// Runs a round, and more while `go_on` says so after each, until the deadline, or until no
  /// workload has a new candidate.
  void run(const Deadline& deadline, const std::function<bool(const Round&)>& go_on);

 private:
  struct Entry {
    Workload workload;
    History history;
    double weight = 0;
    std::map<std::string, Individual> individuals;  // of the records, by their traces' texts
    double recent_gain = 0;                         // as a share of its time
    int failures = 0;
    bool exhausted = false;
  };

  [[nodiscard]] static double promise_of(const Entry& entry);
  /// The one where a round should save most, among those that `wanted` takes. May be null.
  Entry* most_promising(const std::function<bool(const Entry&)>& wanted);
  const Individual& individual_of(Entry& entry, const Record& record);
  CostModel model_for(const Entry& entry);
  [[nodiscard]] std::vector<Trace> parents_for(const Entry& entry) const;
  size_t play_round(Entry& entry, size_t count);
  void measure(Entry& entry, const std::vector<Trace>& traces);

  const Space& space_;
  Measure measure_;
  Database& database_;
  Settings settings_;
  Random random_;
  std::map<Digest, Entry> entries_;
  std::vector<std::string> faults_;
};

}  // namespace tensormend::native::tuner
