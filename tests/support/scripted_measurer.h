#pragma once

#include <functional>
#include <string>
#include <vector>

#include "optimizer/context.h"
#include "optimizer/measure/local_measurer.h"
#include "tests/support/models.h"

namespace tensormend::test {

/// Values are real, and all times come from a script, so no test depends on a clock.
class ScriptedMeasurer : public LocalMeasurer {
 public:
  explicit ScriptedMeasurer(Database& database, const OnnxRuntime& library = runtime())
      : LocalMeasurer(library, database) {}

  /// Of a mutant over its piece, by the job's label.
  std::function<double(const std::string& label)> speedup = [](const std::string&) { return 0.1; };
  /// Of a node or an operator alone.
  std::function<double(const native::Job&)> ms = [](const native::Job& job) {
    return job.label == "an operator" ? 0.01 : 100;
  };
  std::function<Race(const Candidate& first, const Candidate& second)> whole =
      [](const Candidate&, const Candidate&) { return won_by(2); };
  bool busy = false;
  std::vector<native::Job> jobs;  ///< That it has run.

  static Race won_by(double speedup, double noise = 0) {
    return {speedup, noise, {100, 100 / speedup}};
  }

 private:
  void run(std::span<const Request* const> requests, const Digest& batch,
           const Deadline& deadline) override;
  Race race(Candidate& first, Candidate& second, const Feed& feed,
            const TrialRules& rules) override;
};

/// A context with an empty database, and without a time limit unless the options have one.
struct Scripted {
  explicit Scripted(Options given = {.time_limit = 1e6}) : options(std::move(given)) {}

  Options options;
  Database database;
  Observer observer;
  TimeBudget budget{options.time_limit, observer};
  Context context{runtime(), database, options, observer, budget};
  ScriptedMeasurer measurer{database};
};

}  // namespace tensormend::test
