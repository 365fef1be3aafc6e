#include "optimizer/reference/output_check.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "onnx_io/float64.h"
#include "onnx_io/quantization.h"
#include "onnx_io/randomness.h"
#include "onnx_io/unrounded.h"
#include "optimizer/reference/rounding_check.h"

namespace tensormend {
namespace {

/// A shorter list of floats is a setting, such as a scale or a threshold, and may decide shapes.
constexpr int64_t kLeastElementsOfData = 64;
constexpr size_t kMostSampleBytes = 64 << 20;
/// A rewrite may err as much as the model does when its inputs move by this share, 24 units in
/// their last place. Plain kernels need about a third of that.
constexpr double kBackwardError = 0x3p-20;

/// A model may reject negative integers, so one range has none.
constexpr std::array kIntegerRanges{Range{0, 255}, Range{-32768, 32767}};

bool is_setting(const Array& input) {
  return is_floating(input.type) && input.size() < kLeastElementsOfData && input.shape.size() < 2;
}

size_t bytes_of(const Reference& reference) {
  size_t bytes = 0;
  for (const Array& input : std::views::values(reference.feed)) bytes += input.bytes.size();
  for (const Array& output : reference.outputs) bytes += output.bytes.size();
  return bytes;
}

bool same_data(const Feed& a, const Feed& b) {
  return std::ranges::all_of(a, [&](const auto& entry) {
    return std::ranges::equal(entry.second.bytes, b.at(entry.first).bytes);
  });
}

/// Whether nine elements in ten are at the two ends of its range.
bool is_saturated(const Array& output) {
  if (!is_floating(output.type) || output.size() == 0) return false;
  const auto values = std::views::iota(0Z, output.size()) |
                      std::views::transform([&](int64_t i) { return output.at(i); });
  const auto [least, most] = std::ranges::minmax(values);
  const double margin = 1e-3 * (most - least);
  int64_t at_ends = 0;
  for (const double x : values) at_ends += x < least + margin || x > most - margin ? 1 : 0;
  return 10 * at_ends > 9 * output.size();
}

Feed perturbed(Feed feed) {
  for (Array& input : std::views::values(feed)) {
    if (input.type != ElementType::Float || is_setting(input)) continue;
    input = Array::generate(input.type, input.shape, [&](int64_t i) {
      const bool up = (scramble(i) & 1) != 0;
      return input.at(i) * (up ? 1 + kBackwardError : 1 - kBackwardError);
    });
  }
  return feed;
}

}  // namespace

OutputCheck::OutputCheck(const onnx_io::Model& model, const OnnxRuntime& runtime, Reference first,
                         double allowed)
    : model_(model),
      runtime_(runtime),
      allowed_(allowed),
      samples_{{.reference = std::move(first), .sensitivity = 0}} {}

void OutputCheck::add_samples(const TestInputs& inputs, const Deadline& deadline,
                              std::span<const Floats> kinds) {
  // Only the first run of a session draws known random numbers.
  if (bytes_of(first()) > kMostSampleBytes || onnx_io::draws_random_numbers(model_)) return;
  std::vector<Feed> feeds;
  const auto add_if_new = [&](Feed feed) {
    const auto is_it = std::bind_front(same_data, std::cref(feed));
    if (!is_it(first().feed) && std::ranges::none_of(feeds, is_it))
      feeds.push_back(std::move(feed));
  };
  // The user's integers stay, since only the model knows which combinations of them are valid.
  TestInputs random = inputs;
  const size_t replaced_count = std::erase_if(random.data, [](const auto& entry) {
    return is_floating(entry.second.type) && !is_setting(entry.second);
  });
  for (const Floats floats :
       chain(std::vector(replaced_count > 0 ? 1 : 0, Floats::Normal), kinds)) {
    Feed feed = random.feed(model_, floats);
    for (auto& [name, input] : feed) {
      if (is_setting(input) && first().feed.contains(name)) input = first().feed.at(name);
    }
    add_if_new(std::move(feed));
  }
  for (const Range range : kIntegerRanges)
    add_if_new(widen_integers(model_, first().feed, inputs.seed, range));
  // A flag mostly chooses a branch.
  for (const auto& [name, flag] : first().feed) {
    if (flag.type != ElementType::Bool || flag.size() != 1) continue;
    feeds.emplace_back(first().feed)[name] =
        Array::generate(flag.type, flag.shape, [&](int64_t) { return 1 - flag.at(0); });
  }
  add_feeds(feeds, deadline);
}

void OutputCheck::add_feeds(std::span<const Feed> feeds, const Deadline& deadline) {
  if (feeds.empty()) return;
  seconds_for_samples_ = deadline.remaining();
  ReferenceRuns runs(model_, runtime_, feeds);
  const auto next = [&]() -> std::vector<Array> {
    try {
      return runs.next(deadline);
    } catch (const OrtError&) {
      return {};
    }
  };
  for (const Feed& feed : feeds) {
    const std::vector<Array> outputs = next();

    if (deadline.passed()) break;
    // Data outside the model's domain would only check the path for non-finite data.
    const auto is_finite = [](const std::vector<Array>& all) {
      return std::ranges::none_of(all, &Array::has_non_finite);
    };
    if (outputs.empty() || (is_finite(first().outputs) && !is_finite(outputs))) continue;
    samples_.push_back({{feed, outputs},

                        std::ranges::any_of(outputs, is_saturated)});
  }
}

void OutputCheck::accept_deployed(bool accept) {
  if (std::exchange(accepts_deployed_, accept) == accept) return;
  for (Sample& sample : samples_) sample.second_opinion.reset();
}

double OutputCheck::sensitivity_at(const Reference& reference) const try {
  const Feed moved = perturbed(reference.feed);
  ReferenceRuns runs(model_, runtime_, {&moved, 1});
  return distance(runs.next(Deadline(seconds_for_samples_)), reference.outputs).severity();
} catch (const OrtError&) {
  return 0;
}

std::vector<Array> OutputCheck::second_opinion_on(const Feed& feed) const try {
  if (accepts_deployed_ || onnx_io::rounds_in_steps(model_))
    return Session(runtime_, onnx_io::with_fixed_seeds(model_)).run(feed);
  const auto wide = onnx_io::with_float64_sums(onnx_io::with_fixed_seeds(model_));
  return wide ? Session(runtime_, *wide, Session::Mode::Reference).run(feed) : std::vector<Array>();
} catch (const OrtError&) {
  return {};
}

void OutputCheck::run_unrounded() {
  std::vector<Sample*> open;
  for (Sample& sample : samples_) {
    if (!sample.unrounded) open.push_back(&sample);
  }
  if (open.empty()) return;
  for (Sample* sample : open) sample->unrounded.emplace();
  const onnx_io::Model seeded = onnx_io::with_fixed_seeds(model_);
  try {
    if (const std::optional<onnx_io::Model> model = without_rounding(seeded)) {
      Session session(runtime_, *model, Session::Mode::Reference);
      for (Sample* sample : open) sample->unrounded = session.run(sample->reference.feed);
    }
    if (const std::optional<onnx_io::Model> model = with_float_products(seeded)) {
      Session session(runtime_, *model, Session::Mode::Reference);
      for (Sample* sample : open) sample->unsaturated = session.run(sample->reference.feed);
    }
  } catch (const OrtError&) {
    return;
  }
}

Distance OutputCheck::error_of(const Run& run) {
  Distance worst;
  Distance worst_of_rounded;
  RoundingCheck rounding;
  for (auto& [reference, saturated, sensitivity, second_opinion, unrounded, unsaturated] :
       samples_) {
    const std::vector<Array> outputs = run(reference.feed);
    Distance error = distance(outputs, reference.outputs);
    if (saturated && error.norm <= allowed_) continue;
    bool is_rounded = false;
    if (!error.within(allowed_)) {
      run_unrounded();
      is_rounded = rounding.add(outputs, reference.outputs,
                                unrounded.value_or(std::vector<Array>()), unsaturated);
      if (!sensitivity) sensitivity = is_rounded ? 0 : sensitivity_at(reference);
      if (error.within(*sensitivity)) continue;
      if (!second_opinion) second_opinion = second_opinion_on(reference.feed);
      error = std::ranges::min(error, distance(outputs, *second_opinion), {}, &Distance::severity);
    }
    Distance& record = is_rounded ? worst_of_rounded : worst;
    if (error.severity() >= record.severity()) record = error;
  }
  if (!rounding.passes()) return std::ranges::max(worst, worst_of_rounded, {}, &Distance::severity);
  worst.from_unrounded = rounding.means();
  return worst;
}

}  // namespace tensormend
