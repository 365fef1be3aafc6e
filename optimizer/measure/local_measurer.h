#pragma once

#include "optimizer/measure/measurer.h"

namespace tensormend {

/// Measures in this process. Probes are built on all cores, a few at a time, and then timed while
/// nothing else runs.
class LocalMeasurer : public Measurer {
 public:
  LocalMeasurer(const OnnxRuntime& runtime, Database& database)
      : Measurer(database), runtime_(runtime) {}

  std::optional<Race> try_out(Candidate& candidate, Candidate* incumbent, OutputCheck& check,
                              const TrialRules& rules) override;
  [[nodiscard]] bool has_device() const override { return true; }

 protected:
  void run(std::span<const Request* const> requests, const Digest& batch,
           const Deadline& deadline) override;
  /// On a busy machine the shortest runs decide, since waiting for a core only adds time, and adds
  /// more to some runtimes.
  virtual Race race(Candidate& first, Candidate& second, const Feed& feed, const TrialRules& rules);

 private:
  double time_alone(Candidate& candidate, const Feed& feed, const TrialRules& rules);

  const OnnxRuntime& runtime_;
};

}  // namespace tensormend
