#include "runtime/jobs/job.h"

#include <cstdlib>

namespace tensormend::native {
namespace {

constexpr size_t kNumbersOfARace = 4;
constexpr size_t kNumbersOfADistance = 4;

}  // namespace

Numbers numbers_of(const Race& race) { return {race.speedup, race.noise, race.ms[0], race.ms[1]}; }

std::optional<Race> race_from(std::span<const double> numbers) {
  if (numbers.size() != kNumbersOfARace) return std::nullopt;
  return Race{.speedup = numbers[0], .noise = numbers[1], .ms = {numbers[2], numbers[3]}};
}

Numbers numbers_of(const VariantTimes& times) {
  Numbers all;
  for (const Numbers& variants : times) {
    all = chain(std::move(all), Numbers{static_cast<double>(variants.size())}, variants);
  }
  return all;
}

std::optional<VariantTimes> variant_times_from(std::span<const double> numbers) {
  VariantTimes times;
  while (!numbers.empty()) {
    const bool fits = numbers[0] >= 1 && numbers[0] < static_cast<double>(numbers.size());
    if (!fits) return std::nullopt;
    const std::span variants = numbers.subspan(1, static_cast<size_t>(numbers[0]));
    times.emplace_back(variants.begin(), variants.end());
    numbers = numbers.subspan(1 + variants.size());
  }
  return times;
}

Numbers numbers_of(const Check& check) {
  Numbers all;
  for (const Distance& error : check.errors) {
    all.insert(all.end(), {error.norm, error.peak, static_cast<double>(error.output),
                           error.vacuous ? 1.0 : 0.0});
  }
  return chain(all, numbers_of(check.race));
}

std::optional<Check> check_from(std::span<const double> numbers, size_t plans) {
  if (numbers.size() != plans * kNumbersOfADistance + kNumbersOfARace) return std::nullopt;
  Check check;
  for (; check.errors.size() < plans; numbers = numbers.subspan(kNumbersOfADistance)) {
    check.errors.push_back({.norm = numbers[0],
                            .peak = numbers[1],
                            .output = static_cast<size_t>(numbers[2]),
                            .vacuous = numbers[3] != 0});
  }
  check.race = race_from(numbers).value_or(Race());
  return check;
}

std::string to_text(const Numbers& numbers) { return fmt::to_string(fmt::join(numbers, " ")); }

Numbers numbers_in(const std::string& text) {
  Numbers numbers;
  char* end = nullptr;
  // A stream would not read "inf".
  for (const char* next = text.c_str();; next = end) {
    const double number = std::strtod(next, &end);
    if (end == next) return numbers;
    numbers.push_back(number);
  }
}

std::string target_name(std::string_view build, std::string_view device) {
  return fmt::format("{}, {}", build, device);
}

}  // namespace tensormend::native
