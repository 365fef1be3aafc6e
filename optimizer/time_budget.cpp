#include "optimizer/time_budget.h"

#include <algorithm>
#include <cmath>

namespace tensormend {
namespace {

struct PhaseEntry {
  std::string_view name;
  std::string_view label;
  double milestone;
};

constexpr auto kPhases = std::to_array<PhaseEntry>({{"reference", "Running the original", 0.05},
                                                    {"cleanup", "Cleaning up", 0.2},
                                                    {"search", "Trying mutants", 0.55},
                                                    {"rules", "Growing the e-graph", 0.7},
                                                    {"extraction", "Choosing rewrites", 0.8},
                                                    {"kernels", "Compiling kernels", 0.9},
                                                    {"tuning", "Tuning kernels", 0.95},
                                                    {"validation", "Checking and racing", 1},
                                                    {"layers", "Timing the layers", 1},
                                                    {"sizes", "Racing at other sizes", 1}});

// Shares of the limit.
constexpr double kForARun = 0.125;
constexpr double kOvertimeForRaces = 0.06;
constexpr double kOvertimeForLayers = 0.1;
constexpr double kOvertimeForSizes = 0.15;

/// A small model gets its run and its kernels under any limit.
constexpr double kLeastSecondsForARun = 1;
constexpr double kLeastSecondsForKernels = 5;

}  // namespace

TimeBudget::Scope::Scope(TimeBudget& budget, Phase phase) : budget_(budget), outer_(budget.phase_) {
  budget.change_to(phase);
  budget.show(0);
}

void TimeBudget::change_to(Phase phase) {
  const double now = clock_.elapsed();
  seconds_[std::to_underlying(std::exchange(phase_, phase))] += now - std::exchange(since_, now);
}

void TimeBudget::show(double done) {
  const size_t i = std::to_underlying(phase_);
  // Checks come between the other phases too, so they do not move the bar.
  if (phase_ != Phase::Validation) {
    shown_ = std::max(shown_,
                      std::lerp(i == 0 ? 0 : kPhases[i - 1].milestone, kPhases[i].milestone, done));
  }
  observer_.progress(std::string(kPhases[i].label), shown_);
}

void TimeBudget::reserve(double seconds) {
  reserve_ = seconds;
  start_ = spent();
  span_ = std::max(remaining() - seconds, remaining() / 4);
}

double TimeBudget::milestone(Phase phase) { return kPhases[std::to_underlying(phase)].milestone; }

Deadline TimeBudget::until(Phase phase) const {
  double end = start_ + milestone(phase) * span_;
  if (phase == Phase::Layers) end = (1 + kOvertimeForLayers) * limit_;
  if (phase == Phase::Sizes) end = (1 + kOvertimeForSizes) * limit_;
  return Deadline(std::max(end - spent(), 0.0));
}

Deadline TimeBudget::for_bodies() const {
  return Deadline(std::max(remaining() - reserve_, remaining() / 2));
}

double TimeBudget::remaining() const { return std::max(limit_ - spent(), 0.0); }

double TimeBudget::seconds_for_a_run() const {
  return std::max(kForARun * remaining(), kLeastSecondsForARun);
}

double TimeBudget::seconds_for_a_race() const {
  constexpr double kRacesToLeaveTimeFor = 3;
  return std::max((1 + kOvertimeForRaces) * limit_ - spent(), 0.0) / kRacesToLeaveTimeFor;
}

bool TimeBudget::out_of_time_for_kernels() const {
  return phase_ != Phase::Tuning && spent() > kLeastSecondsForKernels &&
         remaining() <= std::min(reserve_, limit_ - start_) / 3;
}

double TimeBudget::spent_on(Phase phase) const {
  return seconds_[std::to_underlying(phase)] + (phase == phase_ ? clock_.elapsed() - since_ : 0);
}

std::vector<std::pair<std::string, double>> TimeBudget::seconds_by_phase() const {
  std::vector<std::pair<std::string, double>> all;
  for (const PhaseEntry& entry : kPhases)
    all.emplace_back(entry.name, spent_on(static_cast<Phase>(all.size())));
  return all;
}

}  // namespace tensormend
