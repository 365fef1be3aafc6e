#pragma once

#include "compiler/assemble.h"
#include "compiler/tuner/workload.h"
#include "runtime/plan/executor.h"

namespace tensormend::native::tuner {

struct Timings {
  double default_ms = 0;  ///< Zero if even that failed.
  /// For each trace. See `Record`. Empty where the machine may be at fault rather than the trace,
  /// as when the disk is full or the runner is killed.
  std::vector<std::optional<double>> speedups;
  std::vector<std::string> faults;  ///< Why each zero or gap came about.
};

/// Measures traces of a workload against its default schedule. Without traces it times that alone.
using Measure = std::function<Timings(const Workload&, std::span<const Trace>)>;

/// Throws SystemError unless a `Testbed` could start this runner.
void require_runner(const std::filesystem::path& runner);

/// Where candidates are tried. It refers to its arguments.
struct Testbed {
  /// Compiles all as one batch, and has the runner check each one's values and race it, in a child
  /// process and with a time limit.
  Timings operator()(const Workload& workload, std::span<const Trace> traces) const;

  const Backend& backend;
  const Space& space;
  const Link& link;
  Weights weights = Weights::Warm;
  /// tensormend-run. Empty for the one beside this program, or else on the PATH.
  std::filesystem::path runner;
  double seconds_to_hang = 20;
};

}  // namespace tensormend::native::tuner
