#include "runtime/ort/feed.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "mltp/ops/convolution.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/known_operators.h"

namespace tensormend {
namespace {

/// In (0, 1).
double uniform(uint64_t key, int64_t offset) {
  return (static_cast<double>(scramble(key + static_cast<uint64_t>(offset)) >> 12) + 0.5) * 0x1p-52;
}

double normal(uint64_t key, int64_t offset) {
  return std::sqrt(-2 * std::log(uniform(key, 2 * offset))) *
         std::cos(2 * std::numbers::pi * uniform(key, 2 * offset + 1));
}

/// The fewest rows of any table that `input` indexes, directly or after a change of shape or type.
std::optional<int64_t> rows_indexed_by(const onnx_io::Graph& graph, const std::string& input) {
  constexpr std::array kKeepValues{"Cast",    "Flatten",   "Identity", "Reshape",
                                   "Squeeze", "Transpose", "Unsqueeze"};
  onnx_io::NameSet carriers{input};
  std::optional<int64_t> rows;
  for (const onnx_io::Node& node : graph.nodes) {
    if (node.has_input(0) && !node.outputs.empty() && carriers.contains(node.inputs[0]) &&
        std::ranges::contains(kKeepValues, node.op_type)) {
      carriers.insert(node.outputs[0]);
    }
    if (!node.is("Gather") || !node.has_input(1) || !carriers.contains(node.inputs[1])) continue;
    const auto table =
        std::ranges::find(graph.initializers, node.inputs[0], &onnx_io::StoredTensor::name);
    const bool known = table != graph.initializers.end() && !table->array.shape.empty() &&
                       node.get<int64_t>("axis") == 0;
    rows = std::min(rows.value_or(kMaxExtent), known ? table->array.shape[0] : 2);
  }
  return rows;
}

/// A length is that of the first input with a sequence axis: the last axis of ids, or else axis 1.
int64_t full_length(const onnx_io::Model& model) {
  for (const onnx_io::ValueInfo& input : model.required_inputs()) {
    const Shape shape = input.type.shape().value_or(Shape{});
    if (shape.size() >= 2) return is_floating(input.type.element) ? shape[1] : shape.back();
  }
  return 1;
}

bool is_named(const onnx_io::ValueInfo& input, std::string_view word) {
  const auto lower = [](unsigned char c) { return static_cast<char>(std::tolower(c)); };
  return std::ranges::contains_subrange(input.name, word, {}, lower);
}

bool is_ragged(Floats floats) { return floats > Floats::Positive; }

/// From 1 to `full`.
int64_t ragged_length(const Digest& key, int64_t row, int64_t full) {
  return 1 + static_cast<int64_t>(uniform(key.high, row) * static_cast<double>(full));
}

/// Each row is padded on the right, or for silence on the left.
Array random_mask(ElementType type, const Shape& shape, const Digest& key, Floats floats) {
  const int64_t width = shape.empty() ? 1 : shape.back();
  return Array::generate(type, shape, [&](int64_t i) {
    const int64_t column = floats == Floats::Silence ? width - 1 - i % width : i % width;
    return !is_ragged(floats) || column < ragged_length(key, i / width, width) ? 1 : 0;
  });
}

Array random_in_range(ElementType type, const Shape& shape, const Digest& key, Range range) {
  return Array::generate(type, shape, [&](int64_t i) {
    return static_cast<double>(range.min) +
           std::floor(uniform(key.low, i) * static_cast<double>(range.max - range.min + 1));
  });
}

Array random_integers(const onnx_io::Model& model, const onnx_io::ValueInfo& input,
                      const Shape& shape, const Digest& key, Floats floats) {
  const ElementType type = input.type.element;
  Range range{floats == Floats::Positive ? 1 : 0,
              type == ElementType::Uint8 && shape.size() > 2 ? 255 : 1};
  if (const auto rows = rows_indexed_by(model.graph, input.name)) {
    range = {0, std::clamp<int64_t>(*rows - 1, 0, size_of(type) > 2 ? kMaxExtent - 1 : 127)};
  } else if (is_named(input, "len") && shape.size() <= 1 && size_of(type) > 2) {
    // Models take the longest length for an extent, so the first stays full.
    return Array::generate(type, shape, [&, full = full_length(model)](int64_t i) {
      return static_cast<double>(is_ragged(floats) && i > 0 ? ragged_length(key, i, full) : full);
    });
  }
  return random_in_range(type, shape, key, range);
}

/// Returns whether the elements of `input` may decide the size of a tensor or a trip count.
bool may_decide_sizes(const onnx_io::Graph& graph, const std::string& input) {
  onnx_io::NameSet dependents{input};
  for (const onnx_io::Node& node : graph.nodes) {
    const auto depends = [&](const std::string& name) { return dependents.contains(name); };
    if (is_one_of(node, "Shape Size") || std::ranges::none_of(reads_of(node), depends)) continue;
    const onnx_io::KnownOperator* known =
        node.understood() ? onnx_io::known_operator(node.op_type) : nullptr;
    if (known == nullptr || known->rule == onnx_io::ShapeRule::None ||
        std::ranges::any_of(
            node.inputs | std::views::drop(std::min(known->sized_from, node.inputs.size())),
            depends))
      return true;
    dependents.insert_range(node.outputs);
  }
  return false;
}

Array random_floats(ElementType type, const Shape& shape, const Digest& key, Floats floats) {
  constexpr double kOffset = 100;
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t plane = shape.size() > 2 ? element_count(spatial(shape)) : 0;
  // An offset for each channel survives global pooling, which averages plain noise away.
  const auto noise = [&](int64_t i) {
    return normal(key.low, i) + (plane > 0 ? normal(key.high, i / plane) : 0);
  };
  // From -1 to 1. Each channel has its own phase.
  const auto wave = [&](int64_t i) {
    const int64_t row = i / width;
    const double phase = 7 * uniform(key.high, plane > 0 ? i / plane : row);
    return 0.98 * std::sin(phase + 0.11 * static_cast<double>(i % width)) *
               std::cos(0.07 * static_cast<double>(row)) +
           0.04 * (uniform(key.low, i) - 0.5);
  };
  const int64_t height = shape.size() > 3 ? shape.end()[-2] : 1;
  const auto is_in_bar = [&](int64_t i) {
    const int64_t row = i / width % height;
    return std::min(row, height - 1 - row) < height / 5;
  };
  return Array::generate(type, shape, [&](int64_t i) {
    switch (floats) {
      case Floats::Normal:
        return noise(i);
      case Floats::Positive:
        return (1 + uniform(key.low, i)) / 2;
      case Floats::Pixels:
        return is_in_bar(i) ? 0 : std::round(127.5 * (1 + wave(i)));
      case Floats::Offset:
        return kOffset + noise(i);
      case Floats::Smooth:
        return 2 * wave(i);
      case Floats::Silence:
        return 2 * (i % width) < width ? noise(i) : 0;
      case Floats::Large:
        return 1000 * noise(i);
    }
    std::unreachable();
  });
}

Feed feed_with(const onnx_io::Model& model, Feed feed, auto make_array) {
  for (const onnx_io::ValueInfo& input : model.required_inputs()) {
    if (feed.contains(input.name)) continue;
    if (size_of(input.type.element) == 0) {
      throw InputError("the input \"{}\" is not a tensor of plain numbers", input.name);
    }
    const std::optional<Shape> shape = input.type.shape();
    if (!shape) throw InputError("the input \"{}\" has a dynamic shape", input.name);
    feed[input.name] = make_array(input, *shape);
  }
  return feed;
}

}  // namespace

Feed random_feed(const onnx_io::Model& model, uint64_t seed, Floats floats, Feed given) {
  return feed_with(model, std::move(given),
                   [&](const onnx_io::ValueInfo& input, const Shape& shape) {
                     const Digest key = Digest::of(input.name).then({.low = seed});
                     const ElementType type = input.type.element;
                     if (is_named(input, "mask") && (!is_floating(type) || shape.size() <= 2))
                       return random_mask(type, shape, key, floats);
                     return is_floating(type) ? random_floats(type, shape, key, floats)
                                              : random_integers(model, input, shape, key, floats);
                   });
}

Feed widen_integers(const onnx_io::Model& model, Feed feed, uint64_t seed, Range range) {
  constexpr Range kSizes{2, 5};
  for (const onnx_io::ValueInfo& input : model.required_inputs()) {
    const ElementType type = input.type.element;
    if (is_floating(type) || type == ElementType::Bool || is_named(input, "mask") ||
        is_named(input, "len") || rows_indexed_by(model.graph, input.name))
      continue;
    const bool is_signed = std::ranges::contains(
        std::array{ElementType::Int8, ElementType::Int16, ElementType::Int32, ElementType::Int64},
        type);
    const int64_t max = (1Z << (std::min(8 * size_of(type), 32UZ) - (is_signed ? 1 : 0))) - 1;
    const Range clamped{std::max(range.min, is_signed ? -max - 1 : 0), std::min(range.max, max)};
    // A byte is too small to exhaust the memory.
    const bool is_size = !is_byte(type) && may_decide_sizes(model.graph, input.name);
    Array& array = feed.at(input.name);
    array = random_in_range(type, array.shape, Digest::of(input.name).then({.low = seed}),
                            is_size ? kSizes : clamped);
  }
  return feed;
}

Feed filler_feed(const onnx_io::Model& model) {
  return feed_with(model, {}, [](const onnx_io::ValueInfo& input, const Shape& shape) {
    return Array::generate(input.type.element, shape,
                           [](int64_t i) { return uniform(0, i) - 0.5; });
  });
}

}  // namespace tensormend
