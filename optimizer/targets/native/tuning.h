#pragma once

#include "compiler/deployment.h"
#include "compiler/tuner/tuner.h"
#include "optimizer/context.h"
#include "optimizer/report/report.h"
#include "optimizer/search/target_traits.h"

namespace tensormend::native {

/// The kernel tuner, for the lowered modules of one model. It refers to its arguments.
class Tuning {
 public:
  Tuning(const Deployment& deployment, const Backend& backend, const TargetTraits& traits,
         const Context& context);

  /// Takes in a module's tasks, and returns their workloads. Those that an earlier module has had
  /// count no more than they did. The others count `weight` each time that they come.
  std::vector<Digest> enter(const LoweredModule& lowered, double weight = 1);
  [[nodiscard]] bool has_records() const { return tuner_.has_records(); }
  /// Returns what it has done, and adds to `notes`.
  TuningReport run(double seconds, std::vector<std::string>& notes);

  /// The sum of the best times. Empty if one has not been measured.
  [[nodiscard]] std::optional<double> best_ms(std::span<const Digest> workloads) const;
  /// Gives each task its fastest traces as further variants. They win only if they then measure
  /// faster within the model, against the default variants and the library.
  void add_variants(LoweredModule& lowered);

 private:
  const std::optional<tuner::Workload>& workload_of(const Task& task, const LoweredModule& lowered);

  const Backend& backend_;
  Context context_;
  tuner::Tuner tuner_;
  std::set<Digest> entered_;
  std::map<Digest, std::optional<tuner::Workload>> by_signature_;
};

}  // namespace tensormend::native
