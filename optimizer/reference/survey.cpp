#include "optimizer/reference/survey.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "onnx_io/symbolic_import.h"
#include "optimizer/reference/probe.h"
#include "optimizer/reference/reference.h"

namespace tensormend {
namespace {

/// A list of sizes has at most two for each axis.
constexpr int64_t kMostSizes = 16;

/// The dynamic axes of the inputs that have one symbol, or else one extent.
struct Group {
  std::vector<std::pair<std::string, size_t>> axes;
  int64_t typical = 0;
};

std::vector<Group> groups_of(const onnx_io::Model& model, const Feed& feed) {
  std::map<std::pair<std::string, int64_t>, Group> groups;
  for (const onnx_io::ValueInfo& input : model.required_inputs()) {
    const Shape& shape = feed.at(input.name).shape;
    const auto declared =
        input.type.dimensions.value_or(std::vector<onnx_io::Dimension>(shape.size()));
    for (const auto& [axis, dimension] : std::views::enumerate(declared)) {
      if (dimension.extent >= 0) continue;
      Group& group =
          groups[{dimension.symbol.empty() ? fmt::to_string(axis) : dimension.symbol, shape[axis]}];
      group.axes.emplace_back(input.name, axis);
      group.typical = shape[axis];
    }
  }
  return {std::from_range, std::views::values(groups)};
}

/// Repeated or cropped along each axis, which keeps tokens and masks valid.
Array resized(const Array& array, const Shape& shape) {
  const size_t width = size_of(array.type);
  const Shape strides = strides_of(array.shape);
  std::string bytes(element_count(shape) * width, 0);
  for (char* next = bytes.data();
       const int64_t i : std::views::iota(0Z, array.size() == 0 ? 0 : element_count(shape))) {
    int64_t from = 0;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      from += rest % shape[axis] % array.shape[axis] * strides[axis];
    std::memcpy(std::exchange(next, next + width), &array.bytes[from * width], width);
  }
  return Array::adopt(array.type, shape, std::move(bytes));
}

Feed at_sizes(Feed feed, std::span<const Group> groups, const Shape& sizes) {
  std::map<std::string, Shape> shapes;
  for (const auto& [group, size] : std::views::zip(groups, sizes)) {
    for (const auto& [name, axis] : group.axes)
      shapes.try_emplace(name, feed.at(name).shape).first->second[axis] = size;
  }
  for (const auto& [name, shape] : shapes) feed[name] = resized(feed.at(name), shape);
  return feed;
}

/// Mostly smaller, since that is quicker. Networks that halve their images may want multiples of
/// some power of two.
int64_t other_size(int64_t typical, int64_t turn, int64_t multiple) {
  if (typical < 8) return typical + 1 + turn % 3;
  const int64_t size =
      (typical * (7 + turn % 5) / 16 / multiple + turn % 2) * multiple + (multiple == 1 ? turn : 0);
  return size < multiple || size == typical ? typical + multiple * (1 + turn % 3) : size;
}

class Surveyor {
 public:
  Surveyor(const onnx_io::Model& model, const OnnxRuntime& runtime, const Deadline& deadline)
      : model_(model), runtime_(runtime), deadline_(deadline) {}

  /// Those of the feeds on which the model runs, each with what it shows.
  [[nodiscard]] std::vector<std::pair<Feed, onnx_io::Sighting>> run(
      const Watched& watched, std::span<const Feed> feeds) const {
    std::vector<std::pair<Feed, onnx_io::Sighting>> seen;
    ReferenceRuns runs(probe_for(model_, watched), runtime_, feeds);
    for (const Feed& feed : feeds) {
      try {
        const onnx_io::Observed observed = read_probe(watched, runs.next(deadline_));
        onnx_io::Sighting& sighting =
            seen.emplace_back(feed, onnx_io::Sighting{observed.types}).second;
        for (const auto& [name, array] : observed.values)
          sighting.elements[name] = array.integers();
      } catch (const TooSlow&) {
        break;
      } catch (const OrtError&) {
        continue;
      }
    }
    return seen;
  }

  /// Two at which all axes vary, if there are such, or else one for each group that can.
  [[nodiscard]] std::vector<Feed> other_feeds(const Feed& typical) const {
    const std::vector<Group> groups = groups_of(model_, typical);
    const auto taken = [&](const std::vector<Feed>& feeds) {
      const Watched outputs{
          each(model_.graph.outputs | std::views::take(1), &onnx_io::ValueInfo::name)};
      return std::vector(std::from_range, std::views::keys(run(outputs, feeds)));
    };
    std::vector<Feed> alone;
    for (const int64_t multiple : {1, 8, 32, 64}) {
      std::vector<Feed> feeds;
      for (int64_t turn = 0; feeds.size() < 2; turn += 2 - std::ssize(groups) % 2) {
        feeds.push_back(at_sizes(typical, groups, each(groups, [&](const Group& group) {
                                   return other_size(group.typical, turn++, multiple);
                                 })));
      }
      if (std::vector<Feed> found = taken(feeds); !found.empty()) return found;
    }
    for (size_t i = 0; i < groups.size(); ++i) {
      Shape sizes = each(groups, &Group::typical);
      sizes[i] *= 2;
      alone.push_back(at_sizes(typical, groups, sizes));
    }
    return taken(alone);
  }

 private:
  const onnx_io::Model& model_;
  const OnnxRuntime& runtime_;
  const Deadline& deadline_;
};

/// All values that are tensors of numbers, as far as is known.
Watched all_values(const onnx_io::Model& model) {
  const onnx_io::Import import = onnx_io::with_constants(model);
  const onnx_io::Types types = onnx_io::infer_types(model);
  Watched watched;
  const auto watch = [&](const std::string& name, bool may_be_a_list) {
    const ElementType type = types.contains(name) ? types.at(name).element : ElementType::Undefined;
    if (!name.empty() && !import.constants.contains(name) &&
        (size_of(type) != 0 || (type == ElementType::Undefined && !may_be_a_list)))
      watched.for_type.push_back(name);
  };
  for (const onnx_io::ValueInfo& input : model.required_inputs()) watch(input.name, true);
  for (const onnx_io::Node& node : model.graph.nodes) {
    // ONNX knows the types that its own operators give, and has none for a sequence.
    const bool may_be_a_list = node.op_type.contains("Sequence") ||
                               node.op_type.contains("Optional") || node.op_type == "ZipMap" ||
                               reads_of(node) != node.inputs;
    for (const std::string& name : node.outputs) watch(name, may_be_a_list);
  }
  return watched;
}

}  // namespace

std::optional<Feed> decoding_step(const onnx_io::Model& model, const Feed& feed) {
  const std::vector<Group> groups = groups_of(model, feed);
  const auto is_past = [&](const Group& group) {
    return std::ranges::all_of(group.axes, [&](const auto& place) {
      return place.second > 0 && is_floating(feed.at(place.first).type);
    });
  };
  const auto past = std::ranges::find_if(groups, is_past);
  if (past == groups.end()) return std::nullopt;
  const std::string ids = model.required_inputs().front().name;
  const Array& tokens = feed.at(ids);
  if (tokens.type != ElementType::Int64 || tokens.shape.size() != 2 || tokens.shape[1] < 2)
    return std::nullopt;
  return at_sizes(feed, groups, each(groups, [&](const Group& group) -> int64_t {
                    if (std::ranges::contains(group.axes, std::pair(ids, 1UZ))) return 1;
                    const bool is_mask = group.typical == past->typical + tokens.shape[1];
                    return is_mask ? past->typical + 1 : group.typical;
                  }));
}

std::vector<Feed> named_feeds(const onnx_io::Model& model, const Feed& typical,
                              const Options& options) {
  if (options.more_sizes.empty() && !model.is_body) {
    if (std::optional<Feed> step = decoding_step(model, typical)) return {*step};
  }
  return each(options.more_sizes, [&](const Sizes& sizes) {
    return TestInputs::of(model, options.at(sizes)).feed(model);
  });
}

Feed feed_between(const Feed& from, Feed to, double share) {
  for (auto& [name, array] : to) {
    Shape shape = array.shape;
    for (auto [extent, start] : std::views::zip(shape, from.at(name).shape))
      extent = std::llround(std::pow(start, 1 - share) * std::pow(extent, share));
    if (shape != array.shape) array = resized(array, shape);
  }
  return to;
}

Survey survey(const onnx_io::Model& model, const OnnxRuntime& runtime, const Feed& typical,
              std::span<const Feed> named, const Deadline& deadline,
              std::span<const Feed> others) try {
  const Surveyor surveyor(model, runtime, deadline);
  Watched watched = all_values(model);
  const auto first = surveyor.run(watched, {&typical, 1});
  if (first.empty()) return {};
  for (const auto& [name, type] : first.front().second.types) {
    if (!is_floating(type.element) && element_count(type.shape().value_or(Shape())) <= kMostSizes)
      watched.for_elements.push_back(name);
  }
  const auto runs = surveyor.run(
      watched,
      chain(std::vector{typical}, named,
            others.empty() ? surveyor.other_feeds(typical) : std::vector(std::from_range, others)));
  if (runs.size() < 2) return {};
  std::vector sightings(std::from_range, std::views::values(runs));
  const auto compared = [&] {
    return std::make_shared<const onnx_io::Sightings>(compare_runs(sightings));
  };
  Survey result{.sightings = compared(),
                .other_feeds = {std::from_range, std::views::keys(runs) | std::views::drop(1)}};
  for (const auto& [i, feed] : std::views::enumerate(result.other_feeds)) {
    const auto shape = [](const auto& entry) { return entry.second.shape; };
    const auto is_it = [&](const Feed& other) {
      return std::ranges::equal(feed, other, {}, shape, shape);
    };
    if (std::ranges::none_of(named, is_it)) continue;
    std::swap(sightings.front(), sightings[i + 1]);
    result.named.emplace_back(feed, compared());
  }
  return result;
} catch (const OrtError&) {
  return {};
}

}  // namespace tensormend
