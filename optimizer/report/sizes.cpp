#include "optimizer/report/sizes.h"

#include <algorithm>
#include <ranges>

#include "optimizer/reference/reference.h"
#include "optimizer/report/size_ladder.h"

namespace tensormend {
namespace {

constexpr double kMostSecondsAtASize = 3;
/// One of each side to allocate, and one round.
constexpr double kRunsForARace = 4;
/// Of the phase, for finding the sizes that the original takes.
constexpr double kShareForTrials = 0.4;
/// A longer run refills the caches in its first few percent.
constexpr double kLongRunSeconds = 0.1;
constexpr std::string_view kNoTime = "the time limit has come";

struct Size {
  onnx_io::InputShapes shapes;
  Feed feed;
  double run_seconds = 0;  ///< Of the original, without the runtime's optimizations.
  std::string obstacle;    ///< Why it is left out.
};

/// Whether some integers have an extent of `before` that `after` has changed, as a length does.
bool has_old_extent(const Array& data, const onnx_io::InputShapes& before,
                    const onnx_io::InputShapes& after) {
  if (data.type != ElementType::Int64 && data.type != ElementType::Int32) return false;
  const Shape values = data.integers();
  for (const auto& [name, shape] : after) {
    if (!before.contains(name)) continue;
    for (const auto [was, is] : std::views::zip(before.at(name), shape) | std::views::drop(1)) {
      if (was != is && std::ranges::contains(values, was)) return true;
    }
  }
  return false;
}

/// Settings and the like keep the first size's data, since random ones may make no sense.
Feed feed_like(const TestInputs& first, TestInputs inputs, const onnx_io::Model& model) {
  const onnx_io::InputShapes shapes = inputs.shapes();
  for (const auto& [name, data] : first.data) {
    const bool fits = !shapes.contains(name) || shapes.at(name) == data.shape;
    if (fits && !has_old_extent(data, first.shapes(), shapes)) inputs.data.try_emplace(name, data);
  }
  return inputs.feed(model);
}

Size size_to_race(const TestInputs& inputs, const TestInputs& first, const onnx_io::Model& original,
                  const onnx_io::Model& result) {
  Size size{inputs.shapes()};
  try {
    TestInputs::of(result, {.input_shapes = size.shapes});
    size.feed = feed_like(first, inputs, original);
  } catch (const InputError& error) {
    size.obstacle = fmt::format("in the result {}", error.what());
  }
  return size;
}

auto open_sizes(std::vector<Size>& sizes) {
  return std::views::filter(sizes, [](const Size& size) { return size.obstacle.empty(); });
}

/// In a process of its own, since at a size that the model does not expect ONNX Runtime may crash,
/// or never end.
void try_original(std::vector<Size>& sizes, const onnx_io::Model& original,
                  const OnnxRuntime& runtime, const Deadline& deadline) {
  std::vector<Feed> feeds;
  for (const Size& size : open_sizes(sizes)) feeds.push_back(size.feed);
  if (feeds.empty()) return;
  std::optional<ReferenceRuns> runs;
  for (Size& size : open_sizes(sizes)) {
    try {
      if (deadline.passed()) throw TooSlow("{}", kNoTime);
      if (!runs) runs.emplace(original, runtime, feeds);
      const Deadline clock(0);
      runs->next(deadline);
      size.run_seconds = clock.elapsed();
    } catch (const TooSlow&) {
      size.obstacle = kNoTime;
    } catch (const OrtError& error) {
      size.obstacle = fmt::format("the original does not run: {}", error.what());
    }
  }
}

/// Throws OrtError if there can be no race.
Race race_at(const Size& size, Candidate& original, Candidate& result, const OnnxRuntime& runtime,
             const Deadline& deadline) {
  if (original.too_large_to_race() || result.too_large_to_race())
    throw OrtError("the two models are too large to be loaded at once");
  const auto timed = [&](Candidate& side) -> Timed {
    if (deadline.remaining() <= kRunsForARace * size.run_seconds) throw OrtError("{}", kNoTime);
    return std::bind_front(side.load(runtime).time, std::cref(size.feed));
  };
  const Timed after = timed(result);
  const Timed before = timed(original);
  const RaceRules rules{.min_rounds = 3,
                        .seconds = 0.5,
                        .warm_each_round = size.run_seconds < kLongRunSeconds,
                        .precision = 0.02};
  return race(before, after, rules, std::min(kMostSecondsAtASize, deadline.remaining()));
}

}  // namespace

void race_at_sizes(Report& report, Candidate& original, const Artifact& result,
                   const TestInputs& first, const Context& context) {
  if (!report.race || first.shapes().empty() || std::holds_alternative<native::Plan>(result))
    return;
  const auto phase = context.budget.enter(Phase::Sizes);
  const Deadline deadline = context.budget.until(Phase::Sizes);
  const auto& before = std::get<onnx_io::Model>(original.artifact);
  const auto* compiled = std::get_if<ModelWithLibrary>(&result);
  const auto& after = compiled != nullptr ? compiled->model : std::get<onnx_io::Model>(result);
  Candidate candidate{result};
  const auto race_all = [&](std::vector<Size>& sizes, bool named) {
    try_original(sizes, before, context.runtime, deadline.share(kShareForTrials));
    for (Size& size : open_sizes(sizes)) {
      try {
        report.sizes.emplace_back(size.shapes, named,
                                  race_at(size, original, candidate, context.runtime, deadline));
      } catch (const OrtError& error) {
        size.obstacle = error.what();
      }
    }
  };
  report.sizes = {{first.shapes(), first.guessed.empty(), *report.race}};

  std::vector<Size> named;
  for (const Sizes& sizes : context.options.more_sizes)
    named.push_back(
        size_to_race(TestInputs::of(before, context.options.at(sizes)), first, before, after));
  race_all(named, true);
  for (const Size& size : named) {
    if (size.obstacle.empty()) continue;
    report.notes.push_back(fmt::format("The size {} was not timed, because {}",
                                       describe_size(size.shapes), size.obstacle));
  }
  if (!context.options.time_sizes) return;

  std::vector<Size> ladder;
  for (const onnx_io::InputShapes& shapes : size_ladder(before, first.shapes())) {
    if (!std::ranges::contains(named, shapes, &Size::shapes))
      ladder.push_back(size_to_race({.chosen = shapes, .seed = first.seed}, first, before, after));
  }
  race_all(ladder, false);
  if (std::ranges::contains(ladder, kNoTime, &Size::obstacle))
    report.notes.emplace_back("The time limit left some sizes out of the speedup by size.");
}

}  // namespace tensormend
