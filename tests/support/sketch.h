#pragma once

#include <variant>

#include "mltp/build.h"
#include "onnx_io/import.h"
#include "onnx_io/specialize.h"
#include "runtime/measure/runner.h"
#include "tests/support/models.h"

namespace tensormend::test {

/// Writes a model in which each node's output is named by its place.
struct Sketch {
  std::string add(const char* op_type, std::vector<std::string> inputs,
                  std::vector<onnx_io::Attribute> attributes = {}) {
    std::string name = fmt::format("v{}", model.graph.nodes.size());
    model.graph.nodes.push_back({op_type, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }
  std::string constant(const Array& array) {
    std::string name = fmt::format("c{}", model.graph.initializers.size());
    model.add_initializer({.name = name, .array = array});
    return name;
  }
  std::string number(float value) { return constant(Array::of({}, {value})); }
  std::string cast(const std::string& x, ElementType type) {
    return add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }
  std::string list(const Shape& values) { return constant(Array::list(values)); }
  std::string integer(int64_t value) {
    return constant(Array::adopt(ElementType::Int64, {}, Shape{value}));
  }
  std::string weights(const Shape& shape) {
    return constant(evaluated(weight(fmt::to_string(model.graph.initializers.size()), shape)));
  }
  /// A name is a dynamic axis, and a number a static one.
  void input(const std::string& name, const std::vector<std::variant<int, const char*>>& axes,
             ElementType type = ElementType::Float) {
    model.graph.inputs.push_back(
        {name, {type, each(axes, [](const auto& axis) {
                  return axis.index() == 0 ? onnx_io::Dimension{std::get<0>(axis)}
                                           : onnx_io::Dimension{.symbol = std::get<1>(axis)};
                })}});
  }
  void output(const std::string& name, ElementType type = ElementType::Float) {
    model.graph.outputs.push_back({name, {type}});
  }

  onnx_io::Model model{.ir_version = 8, .opsets = {{.version = 18}}};
};

Feed feed_at(const onnx_io::Model& model, const onnx_io::InputShapes& shapes);
onnx_io::Import dynamic_import(const onnx_io::Model& model, const onnx_io::InputShapes& typical);

/// The same outputs as the original's, or an error where that gives one.
void expect_alike(const Runner& result, const onnx_io::Model& original,
                  std::span<const onnx_io::InputShapes> sizes);

}  // namespace tensormend::test
