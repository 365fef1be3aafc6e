#include <cmath>

#include "compiler/cpu/lanes.h"
#include "compiler/tuner/modules/modules.h"

namespace tensormend::native::tuner {

Module vector_lanes(const cpu::Isa& isa) {
  return [&isa](Schedule& schedule) {
    constexpr double kHopeless = 2;
    const std::vector<cpu::Digit> digits = vector_digits(schedule.nest, schedule.values, isa);
    Shape ranks;
    std::vector<double> odds;
    for (const cpu::Digit& digit : digits) {
      if (digit.cost > kHopeless * digits.front().cost) break;
      ranks.push_back(std::ssize(ranks));
      odds.push_back(std::pow(digits.front().cost / digit.cost, 8));
    }
    const cpu::Digit& digit = digits[schedule.sampler.choose("lanes", ranks, odds)];
    schedule.mark(vectorize_digit(schedule.nest, digit, isa).lane, Loop::Kind::Vector);
  };
}

}  // namespace tensormend::native::tuner
