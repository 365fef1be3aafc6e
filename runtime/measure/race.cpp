#include "runtime/measure/race.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tensormend {
namespace {

/// More rounds than this tell nothing new, however short they are.
constexpr size_t kMaxRounds = 500;
constexpr size_t kRoundsToJudge = 3;
constexpr size_t kRoundsToTrustNoise = 9;
/// The doubt about a ratio from fewer rounds.
constexpr double kNoiseOfFew = 0.1;
/// A first run that is longer than this is not much slower than the later ones.
constexpr double kLongRunMs = 200;
constexpr double kFarBehind = 4;

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[static_cast<size_t>(place)],
                   values[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
}

}  // namespace

Race race(const Timed& first, const Timed& second, const RaceRules& rules, double most_seconds) {
  std::array<std::vector<double>, 2> times;
  std::vector<double> ratios;
  Race result;
  double spent_ms = 0;
  const auto fits = [&](double ms) { return spent_ms + ms < 1e3 * most_seconds; };
  const auto far_behind = [&] {
    return result.ms[1] > kLongRunMs && kFarBehind * result.speedup < rules.hopeless_below;
  };
  if (!rules.warm) {
    result = {.noise = kNoiseOfFew, .ms = {first(), second()}};
    result.speedup = result.ms[0] / result.ms[1];
    if (far_behind()) return result;
    spent_ms = result.ms[0] + result.ms[1];
    // The first run allocates, and the second does again, once the runtime has planned its memory.
    if (fits(2 * spent_ms)) spent_ms += second();
  }
  while (std::ssize(ratios) < rules.min_rounds ||
         (spent_ms < 1e3 * rules.seconds && ratios.size() < kMaxRounds)) {
    const double round_ms = (rules.warm_each_round ? 2 : 1) * (result.ms[0] + result.ms[1]);
    if (round_ms > 0 && (!fits(round_ms) || far_behind())) break;
    for (const size_t side : {0, 1}) {
      const Timed& run = side == 0 ? first : second;
      if (rules.warm_each_round) spent_ms += run();
      spent_ms += times[side].emplace_back(run());
    }
    ratios.push_back(times[0].back() / times[1].back());
    // The notch of a box plot (McGill, Tukey and Larsen, 1978).
    const double spread = quantile(ratios, 0.75) - quantile(ratios, 0.25);
    result = {.speedup = quantile(ratios, 0.5),
              .noise = 1.58 * spread / std::sqrt(static_cast<double>(ratios.size())),
              .ms = {quantile(times[0], 0.5), quantile(times[1], 0.5)}};
    if (ratios.size() < kRoundsToJudge) {
      result.noise = std::max(result.noise, kNoiseOfFew);
    } else if (quantile(ratios, 0.9) < rules.hopeless_below ||
               quantile(ratios, 0.1) > rules.settled_above ||
               (ratios.size() >= kRoundsToTrustNoise && std::ssize(ratios) >= rules.min_rounds &&
                result.noise < rules.precision * result.speedup)) {
      break;
    }
  }
  return result;
}

double typical_ms(const Timed& run, double seconds) {
  std::vector<double> times;
  for (double spent_ms = run();
       times.size() < kRoundsToJudge || (spent_ms < 1e3 * seconds && times.size() < kMaxRounds);) {
    spent_ms += times.emplace_back(run());
    if (times.back() > kLongRunMs && spent_ms > 1e3 * seconds) break;
  }
  return quantile(times, 0.5);
}

}  // namespace tensormend
