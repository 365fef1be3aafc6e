#include "runtime/measure/variant_times.h"

#include <algorithm>
#include <numeric>

#include "base/deadline.h"

namespace tensormend::native {
namespace {

constexpr int kLeastRounds = 2;
constexpr int kMostRounds = 16;
constexpr double kShortMs = 15;

/// A *heat* runs one variant of each task, and a round has as many as give each variant a turn.
class Trial {
 public:
  Trial(PlanSession& session, const Entries& entries) : session_(session), entries_(entries) {
    for (const auto& variants : entries) {
      heats_ = std::max(heats_, variants.size());
      samples_.emplace_back(variants.size());
    }
  }

  void run_round() {
    for (size_t heat = 0; heat < heats_; ++heat) {
      std::vector<size_t> launches;
      for (const auto& variants : entries_)
        launches = chain(std::move(launches), variants[heat % variants.size()]);
      std::vector<double> ms(session_.plan().launches.size());
      // The first run brings back what the other heats have pushed out of the cache.
      if (short_) session_.run_timed(launches, ms);
      std::ranges::fill(ms, 0);
      session_.run_timed(launches, ms);
      for (size_t task = 0; task < entries_.size(); ++task) {
        const size_t variant = heat % entries_[task].size();
        double& sum = samples_[task][variant].emplace_back();
        for (const size_t launch : entries_[task][variant]) sum += ms[launch];
      }
      short_ = std::reduce(ms.begin(), ms.end()) < kShortMs;
    }
  }

  /// Noise only ever adds time, so the lower quartile is steadier than the median.
  [[nodiscard]] VariantTimes times() const {
    VariantTimes all;
    for (const auto& variants : samples_) {
      all.emplace_back();
      for (std::vector<double> ms : variants) {
        std::ranges::sort(ms);
        all.back().push_back(ms[ms.size() / 4]);
      }
    }
    return all;
  }

 private:
  PlanSession& session_;
  const Entries& entries_;
  std::vector<std::vector<std::vector<double>>> samples_;
  size_t heats_ = 0;
  bool short_ = false;
};

}  // namespace

VariantTimes time_variants(PlanSession& session, const Entries& entries, double seconds) {
  Trial trial(session, entries);
  const Deadline deadline(seconds);
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && !deadline.passed());
       ++round) {
    trial.run_round();
  }
  return trial.times();
}

}  // namespace tensormend::native
