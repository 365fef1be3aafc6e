#include "optimizer/reference/body_feeds.h"

#include <algorithm>
#include <ranges>

#include "optimizer/reference/probe.h"
#include "optimizer/reference/reference.h"

namespace tensormend {
namespace {

/// Enough to see which extents grow, and that they are not each other's.
constexpr int64_t kTurns = 3;
/// Of a Loop's inputs, and of its body's: the count and the condition.
constexpr size_t kControls = 2;

/// For each feed the model's outputs, or none if it fails or gives what is no tensor of numbers.
std::vector<std::vector<Array>> outputs_for(const onnx_io::Model& model,
                                            std::span<const Feed> feeds, const OnnxRuntime& runtime,
                                            const Deadline& deadline) {
  std::vector<std::vector<Array>> all(feeds.size());
  try {
    ReferenceRuns runs(model, runtime, feeds);
    for (std::vector<Array>& outputs : all) {
      try {
        outputs = runs.next(deadline);
      } catch (const TooSlow&) {
        break;
      } catch (const OrtError&) {
        continue;
      }
      if (!std::ranges::all_of(outputs, &Array::numeric)) outputs.clear();
    }
  } catch (const CannotLoad&) {
    return all;
  }
  return all;
}

Array scalar(ElementType type, int64_t value) {
  return Array::generate(type, {}, [&](int64_t) { return static_cast<double>(value); });
}

/// What the body gets first, from each feed on which the model runs.
std::vector<BodyFeed> first_feeds(const onnx_io::Model& model, const onnx_io::Node& node,
                                  std::string_view branch, const onnx_io::Model& body,
                                  std::span<const Feed> feeds, const OnnxRuntime& runtime,
                                  const Deadline& deadline) {
  const std::vector names = each(body.graph.inputs, &onnx_io::ValueInfo::name);
  const bool loops = node.is("Loop");
  const size_t controls = loops ? kControls : 0;
  // A Loop's carried values, and then the captured ones under their own names.
  std::vector sources(std::from_range, names | std::views::drop(controls));
  if (loops) {
    std::ranges::copy(node.inputs | std::views::drop(controls), sources.begin());
  } else {
    sources.push_back(node.inputs.front());
  }
  const auto values =
      outputs_for(probe_for(model, {.for_elements = sources}), feeds, runtime, deadline);
  std::vector<BodyFeed> found;
  for (const auto& [origin, arrays] : std::views::enumerate(values)) {
    if (arrays.empty()) continue;
    Feed feed(std::from_range, std::views::zip(names | std::views::drop(controls), arrays));
    if (loops) {
      feed[names[0]] = scalar(ElementType::Int64, 0);
      feed[names[1]] = scalar(ElementType::Bool, 1);
    }
    found.emplace_back(feed, origin,
                       loops || (arrays.back().at(0) != 0) == (branch == "then_branch"));
  }
  return found;
}

}  // namespace

std::vector<BodyFeed> feeds_of_body(const onnx_io::Model& model, const onnx_io::Node& node,
                                    std::string_view branch, onnx_io::Model& body,
                                    std::span<const Feed> feeds, const OnnxRuntime& runtime,
                                    const Deadline& deadline) {
  std::vector<BodyFeed> next = first_feeds(model, node, branch, body, feeds, runtime, deadline);
  if (next.empty()) return {};
  std::vector<onnx_io::ValueInfo>& inputs = body.graph.inputs;
  for (onnx_io::ValueInfo& input : inputs)
    input.type.element = next.front().feed.at(input.name).type;
  std::vector<BodyFeed> found;
  for (int64_t turn = 1; turn <= kTurns && !next.empty(); ++turn) {
    const auto results = outputs_for(body, each(next, &BodyFeed::feed), runtime, deadline);
    for (auto tried = std::exchange(next, {});
         auto [one, outputs] : std::views::zip(tried, results)) {
      if (outputs.empty()) continue;
      found.push_back(one);
      if (!node.is("Loop")) continue;
      one.feed[inputs[0].name] = scalar(ElementType::Int64, turn);
      for (size_t i = kControls; i < node.inputs.size(); ++i)
        one.feed[inputs[i].name] = outputs[i - 1];
      next.push_back(one);
    }
  }
  return found;
}

}  // namespace tensormend
