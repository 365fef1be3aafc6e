#include "compiler/tuner/trace.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/error.h"

namespace tensormend::native::tuner {
namespace {

/// Moves a factor of one level to another. There is one above 1.
void move_factor(Shape& factors, Random& random) {
  std::vector<double> odds;
  for (const int64_t factor : factors) odds.push_back(factor > 1 ? 1 : 0);
  const size_t from = draw(odds, random);
  const size_t to = (from + 1 + random() % (factors.size() - 1)) % factors.size();
  const Shape divisors = divisors_of(factors[from]);
  const int64_t moved = divisors[1 + random() % (divisors.size() - 1)];
  factors[from] /= moved;
  factors[to] *= moved;
}

/// A tiling of `extent` whose inner levels are as near to those of `factors` as they can be.
Shape refitted(Shape factors, int64_t extent) {
  // A level that had all of the old extent has all of the new one.
  if (const auto only = std::ranges::max_element(factors); *only == element_count(factors)) {
    *only = extent;
    return factors;
  }
  for (int64_t& factor : factors | std::views::drop(1) | std::views::reverse) {
    factor = std::ranges::min(divisors_of(extent), {}, [&](int64_t divisor) {
      return std::abs(std::log(static_cast<double>(divisor) / static_cast<double>(factor)));
    });
    extent /= factor;
  }
  factors.front() = extent;
  return factors;
}

}  // namespace

size_t draw(const std::vector<double>& odds, Random& random) {
  return std::discrete_distribution<size_t>(odds.begin(), odds.end())(random);
}

Shape divisors_of(int64_t number) {
  Shape divisors;
  for (int64_t small = 1; small * small <= number; ++small) {
    if (number % small != 0) continue;
    divisors.push_back(small);
    if (small * small < number) divisors.push_back(number / small);
  }
  std::ranges::sort(divisors);
  return divisors;
}

std::string to_text(const Trace& trace) {
  std::vector<std::string> words;
  for (const Sample& sample : trace.samples) {
    words.push_back(fmt::format("{}={}", sample.site, fmt::join(sample.value, ",")));
  }
  return fmt::to_string(fmt::join(words, " "));
}

std::optional<Trace> parse_trace(std::string_view text) {
  Trace trace;
  for (const auto piece : std::views::split(text, ' ')) {
    const std::string_view word(piece);
    const size_t sign = word.find('=');
    if (sign == std::string_view::npos) return std::nullopt;
    Sample& sample = trace.samples.emplace_back(std::string(word.substr(0, sign)));
    for (const auto digits : std::views::split(word.substr(sign + 1), ',')) {
      const char* end = digits.data() + digits.size();
      if (std::from_chars(digits.data(), end, sample.value.emplace_back()).ptr != end)
        return std::nullopt;
    }
  }
  return trace;
}

Trace mutated(Trace trace, Random& random) {
  std::vector<double> odds;
  for (const Sample& sample : trace.samples) {
    // A choice that is nearly certain is seldom worth a change.
    const double all = std::ranges::fold_left(sample.odds, 0.0, std::plus());
    odds.push_back(sample.options.empty() ? 1 : 1.1 - std::ranges::max(sample.odds) / all);
  }
  if (odds.empty()) return trace;
  Sample& sample = trace.samples[draw(odds, random)];
  if (sample.options.empty()) {
    move_factor(sample.value, random);
    return trace;
  }
  odds = sample.odds;
  odds[std::ranges::find(sample.options, sample.value.front()) - sample.options.begin()] = 0;
  sample.value = {sample.options[draw(odds, random)]};
  return trace;
}

Shape Sampler::earlier_value(const std::string& site) const {
  const auto found = std::ranges::find(earlier_.samples, site, &Sample::site);
  return found == earlier_.samples.end() ? Shape() : found->value;
}

Shape Sampler::record(Sample sample) {
  note(fmt::format("{} = {}", sample.site, sample.value));
  return trace_.samples.emplace_back(std::move(sample)).value;
}

int64_t Sampler::choose(std::string_view site, Shape options, std::vector<double> odds) {
  if (options.empty()) throw InternalError("the site {} has no option", site);
  if (options.size() == 1) return options.front();
  if (odds.empty()) odds.assign(options.size(), 1);
  std::string name = scope_ + std::string(site);
  Shape value = earlier_value(name);
  if (value.size() != 1 || !std::ranges::contains(options, value.front())) {
    value = {options[draw(odds, random_)]};
  }
  return record({std::move(name), value, std::move(options), std::move(odds)}).front();
}

Shape Sampler::tile(std::string_view site, int64_t extent, const std::vector<double>& odds) {
  Shape factors(odds.size(), 1);
  factors.front() = extent;
  if (extent == 1 || odds.size() == 1) return factors;
  std::string name = scope_ + std::string(site);
  if (const Shape earlier = earlier_value(name);
      earlier.size() == odds.size() && is_allowed(earlier)) {
    return record({std::move(name), refitted(earlier, extent)});
  }
  std::swap(factors.front(), factors[draw(odds, random_)]);
  while (random_() % 3 == 0) move_factor(factors, random_);
  return record({std::move(name), factors});
}

}  // namespace tensormend::native::tuner
