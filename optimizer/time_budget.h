#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/deadline.h"
#include "optimizer/options.h"

namespace tensormend {

enum class Phase : uint8_t {
  Reference,
  Cleanup,
  Search,
  Rules,
  Extraction,
  Kernels,
  Tuning,
  Validation,
  Layers,
  Sizes
};

/// One time limit for all phases of a run, and what each has spent of it.
///
/// What may be cut short must end by its phase's milestone, so a phase inherits what those before
/// it have left. The milestones keep a reserve for what must be finished. Tuning has a limit of its
/// own.
class TimeBudget {
 public:
  /// While it lives, time counts for its phase and not for one around it.
  class Scope {
   public:
    Scope(TimeBudget& budget, Phase phase);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { budget_.change_to(outer_); }

   private:
    TimeBudget& budget_;
    Phase outer_;
  };

  TimeBudget(double seconds, Observer observer) : limit_(seconds), observer_(std::move(observer)) {}

  [[nodiscard]] Scope enter(Phase phase) { return {*this, phase}; }
  /// Shows the share of the present phase that is done.
  void show(double done);

  /// Spreads the milestones over what is left, less `seconds` for the last build, check and race.
  void reserve(double seconds);
  /// Ends the milestones earlier, so that this share of their time is left for a model's bodies.
  void leave_for_bodies(double share) { span_ *= 1 - kMostForBodies * share; }
  [[nodiscard]] Deadline for_bodies() const;
  /// The share of that time by which a phase ends.
  static double milestone(Phase phase);
  [[nodiscard]] Deadline until(Phase phase) const;
  /// The limit itself.
  [[nodiscard]] double remaining() const;
  /// For one run of the original, which is too slow to check with if it takes longer.
  [[nodiscard]] double seconds_for_a_run() const;
  /// For one race, which may go a little past the limit.
  [[nodiscard]] double seconds_for_a_race() const;
  /// Whether another kernel would leave no time to check its plan.
  [[nodiscard]] bool out_of_time_for_kernels() const;

  /// By the names that reports have.
  [[nodiscard]] std::vector<std::pair<std::string, double>> seconds_by_phase() const;

 private:
  static constexpr double kMostForBodies = 0.75;

  void change_to(Phase phase);
  [[nodiscard]] double spent_on(Phase phase) const;
  [[nodiscard]] double spent() const { return clock_.elapsed() - spent_on(Phase::Tuning); }

  double limit_;
  Observer observer_;
  Deadline clock_{0};
  double reserve_ = 0;
  double start_ = 0;  // of the span that the milestones are shares of
  double span_ = limit_;
  double shown_ = 0;
  Phase phase_ = Phase::Reference;
  double since_ = 0;
  std::array<double, std::to_underlying(Phase::Sizes) + 1> seconds_{};
};

}  // namespace tensormend
