#pragma once

#include <array>
#include <functional>

namespace tensormend {

/// Runs something once, and returns the milliseconds that it took.
using Timed = std::function<double()>;

struct RaceRules {
  int min_rounds = 5;
  double seconds = 0;  ///< Further rounds run until the runs have taken this long.
  /// Run each side once more before it is timed, to refill the caches that the other emptied.
  bool warm_each_round = false;
  /// Stop early once the speedup is clearly below or above these.
  double hopeless_below = 0;
  double settled_above = 1e300;
  /// Stop after the least rounds once the noise is under this share of the speedup.
  double precision = 0;
  bool warm = false;  ///< Both sides have run before, so their first runs count.
};

struct Race {
  double speedup = 1;  ///< The median, over the rounds, of the first time over the second.
  double noise = 0;    ///< Half the width of a 95% interval around it.
  std::array<double, 2> ms{};
};

/// Times two things in turns. A shared machine's speed drifts, but slowly, so each round's ratio
/// holds when the times do not.
///
/// No round starts that would take the runs past `most_seconds`, and a second that is far below
/// `hopeless_below` gets none. The first runs then give the result, with a large noise.
Race race(const Timed& first, const Timed& second, const RaceRules& rules,
          double most_seconds = 1e300);

/// The median time of a few runs, after one to warm up. Long runs are fewer.
double typical_ms(const Timed& run, double seconds);

}  // namespace tensormend
