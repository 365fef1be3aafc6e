#include "optimizer/reference/test_inputs.h"

#include <algorithm>
#include <cctype>

#include "onnx_io/limits.h"

namespace tensormend {
namespace {

using onnx_io::Dimension;
using onnx_io::ValueInfo;

const ValueInfo& input_named(const onnx_io::Model& model, const std::string& name) {
  const auto found = std::ranges::find(model.graph.inputs, name, &ValueInfo::name);
  if (found != model.graph.inputs.end()) return *found;
  std::vector<std::string> names;
  for (const ValueInfo& input : model.required_inputs()) names.push_back(input.name);
  throw InputError("the model has no input \"{}\"; it has {}", name, names);
}

void require_fit(const ValueInfo& input, const Shape& shape) {
  if (input.type.element == ElementType::Undefined) {
    throw InputError("the input \"{}\" is not a tensor", input.name);
  }
  onnx_io::enforce_limits(input.name, onnx_io::TensorType::of(input.type.element, shape));
  const auto fits = [](const Dimension& d, int64_t extent) {
    return d.extent < 0 || d.extent == extent;
  };
  if (!input.type.dimensions || std::ranges::equal(*input.type.dimensions, shape, fits)) return;
  std::vector<std::string> declared;
  for (const auto& [extent, symbol] : *input.type.dimensions) {
    declared.push_back(extent >= 0 ? fmt::to_string(extent) : symbol.empty() ? "?" : symbol);
  }
  throw InputError("the input \"{}\" has the shape [{}], which {} does not fit", input.name,
                   fmt::join(declared, ", "), shape);
}

/// NumPy makes float64 and int64 unless told otherwise, so those are narrowed where that is meant.
Array converted(const Array& data, const ValueInfo& input) {
  const ElementType wanted = input.type.element;
  if (data.type == wanted) return data;
  if (is_floating(data.type) && is_floating(wanted)) {
    return Array::generate(wanted, data.shape, [&](int64_t i) { return data.at(i); });
  }
  if (data.type == ElementType::Int64 && wanted == ElementType::Int32) {
    const Shape values = data.integers();
    if (std::ranges::all_of(values, [](int64_t value) { return std::in_range<int32_t>(value); })) {
      return Array::adopt(wanted, data.shape, std::vector<int32_t>(values.begin(), values.end()));
    }
  }
  throw InputError("the input \"{}\" takes {}, and its data is {}", input.name, wanted, data.type);
}

/// A batch of one, of images or sequences of a usual size.
int64_t guess(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank == 4) return axis == 1 ? 3 : 224;
  return rank < 4 ? 128 : 16;
}

/// Returns random inputs at the shapes of `inputs`, with `resize(axis, extent)` on each dynamic
/// axis.
TestInputs resize_dynamic_axes(const onnx_io::Model& model, const TestInputs& inputs,
                               int64_t (*resize)(size_t, int64_t)) {
  TestInputs resized{.guessed = inputs.shapes(), .seed = inputs.seed + 1};
  for (auto& [name, shape] : resized.guessed) {
    const auto declared =
        input_named(model, name).type.dimensions.value_or(std::vector<Dimension>(shape.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (declared[axis].extent < 0) shape[axis] = resize(axis, shape[axis]);
    }
  }
  return resized;
}

}  // namespace

TestInputs TestInputs::of(const onnx_io::Model& model, const Options& options) {
  TestInputs inputs{.seed = options.seed};
  onnx_io::InputShapes given = options.input_shapes;
  for (const auto& [name, data] : options.inputs) {
    inputs.data[name] = converted(data, input_named(model, name));
    if (given.try_emplace(name, data.shape).first->second != data.shape) {
      throw InputError("the data for \"{}\" has the shape {}, not {}", name, data.shape,
                       given.at(name));
    }
  }
  std::map<std::string, int64_t> symbols;
  for (const auto& [name, shape] : given) {
    const ValueInfo& input = input_named(model, name);
    require_fit(input, shape);
    const bool has_default =
        std::ranges::contains(model.graph.initializers, name, &onnx_io::StoredTensor::name);
    if (!input.type.shape() && !has_default) inputs.chosen[name] = shape;
    if (!input.type.dimensions) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      symbols.try_emplace((*input.type.dimensions)[axis].symbol, shape[axis]);
    }
  }
  symbols.erase("");

  std::map<std::string, int64_t> guesses;
  for (const ValueInfo& input : model.required_inputs()) {
    if (given.contains(input.name) || input.type.shape() ||
        input.type.element == ElementType::Undefined) {
      continue;
    }
    const std::vector<Dimension> dimensions =
        input.type.dimensions.value_or(std::vector<Dimension>(1));
    Shape shape;
    bool guessed = false;
    for (const auto& [extent, symbol] : dimensions) {
      if (extent >= 0 || symbols.contains(symbol)) {
        shape.push_back(extent >= 0 ? extent : symbols.at(symbol));
        continue;
      }
      const int64_t usual = guess(shape.size(), dimensions.size());
      shape.push_back(symbol.empty() ? usual : guesses.try_emplace(symbol, usual).first->second);
      guessed = true;
    }
    (guessed ? inputs.guessed : inputs.chosen)[input.name] = shape;
  }
  return inputs;
}

onnx_io::InputShapes TestInputs::shapes() const {
  onnx_io::InputShapes all = chosen;
  all.insert_range(guessed);
  return all;
}

TestInputs TestInputs::at_other_shapes(const onnx_io::Model& model) const {
  // Networks that halve their images want multiples of 32.
  return resize_dynamic_axes(model, *this, [](size_t axis, int64_t extent) {
    return extent + (extent > 64 ? -32 * (axis == 3 ? 2 : 1) : 2);
  });
}

TestInputs TestInputs::at_odd_shapes(const onnx_io::Model& model) const {
  return resize_dynamic_axes(
      model, *this, [](size_t, int64_t extent) { return std::max<int64_t>(extent - 1, 0) | 1; });
}

Feed TestInputs::feed(const onnx_io::Model& model, Floats floats) const {
  onnx_io::Model shaped = model;
  for (ValueInfo& input : shaped.graph.inputs) {
    for (const auto* shapes : {&chosen, &guessed}) {
      if (shapes->contains(input.name)) {
        input.type = onnx_io::TensorType::of(input.type.element, shapes->at(input.name));
      }
    }
    onnx_io::enforce_limits(input.name, input.type);
  }
  return random_feed(shaped, seed, floats, data);
}

bool is_dynamic(const onnx_io::Model& model) { return !TestInputs::of(model, {}).guessed.empty(); }

onnx_io::Model at_chosen_shapes(const onnx_io::Model& model, const Options& options) {
  return onnx_io::with_input_shapes(model, TestInputs::of(model, options).chosen);
}

std::string as_options(const onnx_io::InputShapes& shapes) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_.:/-").contains(static_cast<char>(c));
  };
  std::vector<std::string> options;
  for (const auto& [name, shape] : shapes) {
    options.push_back(fmt::format("--input-shape {0}{1}:{2}{0}",
                                  std::ranges::all_of(name, plain) ? "" : "'", name,
                                  fmt::join(shape, ",")));
  }
  return fmt::to_string(fmt::join(options, " "));
}

}  // namespace tensormend
