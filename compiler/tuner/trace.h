#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/shape.h"

namespace tensormend::native::tuner {

using Random = std::mt19937_64;

/// A sampling instruction, and what it gave: one of some options, or else factors of an extent.
struct Sample {
  std::string site;  ///< Its name, which is the same in each trace of a kernel.
  Shape value;
  Shape options;
  std::vector<double> odds;  ///< For each option.
};

/// One run of a space's modules. The samples decide the rest, so they alone are stored.
struct Trace {
  std::vector<Sample> samples;
  std::vector<std::string> steps;  ///< For people: each sample and transformation, in order.
};

/// As in "rows=6 tile_i2=4,1,8", and back. The latter is empty for any other text.
std::string to_text(const Trace& trace);
std::optional<Trace> parse_trace(std::string_view text);

/// With one sample changed: another option, or a factor moved to another level. Replaying it makes
/// the later samples fit again.
Trace mutated(Trace trace, Random& random);

/// Gives the modules their decisions: those of an earlier trace where they still fit, and else
/// fresh ones. So an empty trace samples the space, and a whole one gives the same kernel again.
class Sampler {
 public:
  Sampler(const Trace& earlier, Random& random) : earlier_(earlier), random_(random) {}

  /// Later sites get this before their names.
  void enter(std::string scope) { scope_ = std::move(scope); }

  /// Without odds, all options are as likely.
  int64_t choose(std::string_view site, Shape options, std::vector<double> odds = {});
  /// A factor for each level, whose product is `extent`. A fresh tiling mostly puts all of it at
  /// one level, by these odds.
  Shape tile(std::string_view site, int64_t extent, const std::vector<double>& odds);
  void note(std::string step) { trace_.steps.push_back(std::move(step)); }

  [[nodiscard]] Trace finish() && { return std::move(trace_); }

 private:
  [[nodiscard]] Shape earlier_value(const std::string& site) const;
  Shape record(Sample sample);

  const Trace& earlier_;
  Random& random_;
  std::string scope_;
  Trace trace_;
};

/// A place in `odds`, each as likely as its entry.
size_t draw(const std::vector<double>& odds, Random& random);
/// In rising order.
Shape divisors_of(int64_t number);

}  // namespace tensormend::native::tuner
