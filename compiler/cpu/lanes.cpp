#include "compiler/cpu/lanes.h"

#include <algorithm>

#include "compiler/cpu/spread.h"
#include "compiler/ir/schedule.h"

namespace tensormend::native::cpu {
namespace {

// In vector instructions.
constexpr double kPerScatteredLane = 2;
/// A copy should rather gather than scatter, or its threads write to the same cache lines.
constexpr double kHandicapOfScattering = 1.6;
constexpr double kPermutation = 0.5;
/// A tile can store the phases of a depth-to-space as one run.
constexpr double kInterleaving = 4;
constexpr int64_t kMostInterleaved = 4;
/// An operand that differs from one vector to the next is not shared within a register tile.
constexpr double kUnshared = 0.1;
constexpr double kSumAcrossLanes = 6;

std::vector<Digit> digits_of(const Nest& nest) {
  std::vector<Digit> digits;
  for (const Loop& loop : nest.loops) {
    if (loop.kind != Loop::Kind::Serial || loop.once() || (loop.reduces && nest.is_dot())) continue;
    const Shape bounds = chain(Shape{1}, digit_bounds(nest, loop.variable));
    for (const int64_t low : bounds) {
      for (const int64_t high : bounds) {
        if (high > low && high % low == 0) digits.push_back({loop.variable, low, high});
      }
      digits.push_back({loop.variable, low, loop.count().range().max});
    }
  }
  return digits;
}

double instructions(const Nest& nest, const Lanes& lanes, std::span<const Value> values,
                    const Isa& isa) {
  const Loop& lane = nest.loop(lanes.lane);
  const auto extra = [&](const std::vector<Access>& accesses) {
    double sum = 0;
    for (const Access& access : accesses) {
      if (values[access.buffer].packable()) continue;
      using enum Spread::Kind;
      Spread::Kind kind = spread_of(access, lane, nest, isa.lanes).kind;
      if ((kind == Window || kind == Masked) && access.buffer == nest.store.buffer)
        kind = Scattered;
      const Index& offset = access.at.front();
      if (kind == Scattered && access.buffer == nest.store.buffer && nest.term &&
          offset.is_affine_in(lane.variable) && offset.coefficient(lane.variable) > 1 &&
          offset.coefficient(lane.variable) <= kMostInterleaved) {
        sum += kInterleaving;
        continue;
      }
      if (kind == Scattered) sum += kPerScatteredLane * static_cast<double>(lane.extent);
      if (kind == Window || kind == Masked) sum += kPermutation;
      if (kind != Same || access.mentions(lanes.vectors)) sum += kUnshared;
    }
    return sum;
  };
  const auto vectors = [&](bool reducing) {
    return static_cast<double>(nest.iterations(reducing)) /
           static_cast<double>(lane.reduces == reducing ? lane.extent : 1);
  };
  const bool copies = !nest.term && nest.value->as<Load>() != nullptr &&
                      values[nest.store.buffer].type == ElementType::Float;
  const double each_result = 1 + extra(accesses_of(nest.value)) +
                             extra({nest.store}) * (copies ? kHandicapOfScattering : 1) +
                             (lane.reduces ? kSumAcrossLanes : 0);
  return vectors(false) * (each_result + vectors(true) * (1 + extra(accesses_of(nest.term))));
}

}  // namespace

Lanes vectorize_digit(Nest& nest, const Digit& digit, const Isa& isa) {
  size_t variable = digit.variable;
  if (digit.high < nest.loop(variable).count().range().max)
    variable = split(nest, variable, digit.high);
  if (digit.low > 1) split(nest, variable, digit.low);
  const size_t lane =
      split(nest, variable, std::min(nest.loop(variable).count().range().max, isa.lanes));
  vectorize(nest, lane);
  return {variable, lane};
}

std::vector<Digit> vector_digits(Nest& nest, std::span<const Value> values, const Isa& isa) {
  std::vector<Digit> digits = digits_of(nest);
  if (digits.empty()) {
    digits.push_back({nest.loops.emplace_back(nest.variables().size()).variable, 1, 1});
  }
  for (Digit& digit : digits) {
    Nest trial = nest;
    const Lanes lanes = vectorize_digit(trial, digit, isa);
    digit.cost = instructions(trial, lanes, values, isa);
  }
  std::ranges::stable_sort(digits, {}, &Digit::cost);
  return digits;
}

}  // namespace tensormend::native::cpu
