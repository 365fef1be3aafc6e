#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/measure/distance.h"
#include "runtime/measure/race.h"
#include "runtime/measure/variant_times.h"

namespace tensormend::native {

/// A measurement that needs only `tensormend-run`. Its kind tells the numbers that it gives.
///
///     time    of one plan on zeros: its milliseconds
///     race    of two plans on zeros: see `numbers_of`
///     ways    of one plan with `entries`: each task's number of variants, and their times
///     check   of one or two plans on `inputs`: how far each is from `outputs`, and a race
///     best    of one plan with `entries`: a check of its first variants and its fastest, and
///             then the number of their warnings
///     try     of one or two plans on random inputs: how far the last is from the first, and a
///             race of the launches that `entries` has for each
///     round   of none: how many of the others have failed. It fails if most have.
struct Job {
  std::string kind;
  Digest subject;
  std::string build;               ///< With the device's name, the database's `target`.
  std::string label;               ///< For people.
  std::vector<std::string> plans;  ///< Files of the folder, as are the arrays.
  Weights weights = Weights::Warm;
  RaceRules rules;  ///< Its seconds hold for each kind.
  Entries entries;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  double time_limit = 600;  ///< In seconds.
};

using Numbers = std::vector<double>;

struct Check {
  std::vector<Distance> errors;
  Race race;  ///< A plan that is alone has a speedup of 1.
};

/// The speedup, its noise, and both times.
Numbers numbers_of(const Race& race);
Numbers numbers_of(const VariantTimes& times);
Numbers numbers_of(const Check& check);

// These are empty if the numbers are not of their kind.
std::optional<Race> race_from(std::span<const double> numbers);
std::optional<VariantTimes> variant_times_from(std::span<const double> numbers);
std::optional<Check> check_from(std::span<const double> numbers, size_t plans);

/// With spaces between, as the database has them.
std::string to_text(const Numbers& numbers);
Numbers numbers_in(const std::string& text);

/// The database's `target` for measurements of a build on a device.
std::string target_name(std::string_view build, std::string_view device);

}  // namespace tensormend::native
