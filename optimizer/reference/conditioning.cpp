#include "optimizer/reference/conditioning.h"

#include <algorithm>

#include "onnx_io/dataflow.h"
#include "runtime/measure/distance.h"

namespace tensormend {
namespace {

/// Of a sine, whose mean square is then that of a fast product's relative error.
constexpr float kAmplitude = 1.4e-6F;
constexpr size_t kCuts = 8;

/// With the i-th product's result y as `y * (1 + a[i] * sin(1e5 * y))`, for a new input a.
onnx_io::Model with_noise(onnx_io::Model model, std::span<const size_t> products,
                          std::string& input) {
  onnx_io::NameSet taken = names_in(model.graph);
  std::vector<onnx_io::Node>& nodes = model.graph.nodes;
  const auto fresh = [&] {
    return onnx_io::unused_name(taken, fmt::format("noise{}", taken.size()));
  };
  const auto constant = [&](const Array& array) {
    std::string name = fresh();
    model.add_initializer({.name = name, .array = array});
    return name;
  };
  const auto add = [&](const char* op_type, std::vector<std::string> inputs) {
    return nodes.emplace_back(op_type, std::move(inputs), std::vector{fresh()}).outputs.front();
  };
  input = fresh();
  model.graph.inputs.push_back(
      {input, onnx_io::TensorType::of(ElementType::Float, {std::ssize(products)})});
  const std::string frequency = constant(Array::of({}, {1e5F}));
  for (int64_t i = 0; i < std::ssize(products); ++i) {
    const std::string y = fresh();
    const std::string result = std::exchange(nodes[products[i]].outputs.front(), y);
    const std::string amplitude =
        add("Gather", {input, constant(Array::adopt(ElementType::Int64, {}, Shape{i}))});
    const std::string noise = add("Mul", {amplitude, add("Sin", {add("Mul", {y, frequency})})});
    const std::string error = add("Mul", {y, noise});
    nodes.push_back({"Add", {y, error}, {result}});
  }
  sort_nodes(model.graph);
  return model;
}

}  // namespace

size_t amplified_nodes(const onnx_io::Import& import, const OnnxRuntime& runtime,
                       const Reference& reference, double allowed, const Deadline& deadline) try {
  std::vector<size_t> products;
  for (size_t i = 0; i < import.lowerings.size(); ++i) {
    const auto multiplies = [](const Tensor& node) { return is_product(*node); };
    if (import.lowerings[i] && std::ranges::any_of(varying_nodes(import.lowerings[i]), multiplies))
      products.push_back(i);
  }
  if (products.empty()) return 0;
  std::string input;
  const onnx_io::Model model = with_noise(import.model, products, input);
  std::vector<Feed> feeds(kCuts, reference.feed);
  for (size_t cut = 0; cut < kCuts; ++cut) {
    std::vector<float> amplitudes(products.size(), kAmplitude);
    std::fill_n(amplitudes.begin(), cut * products.size() / kCuts, 0);
    feeds[cut][input] = Array::of({std::ssize(products)}, amplitudes);
  }
  ReferenceRuns runs(model, runtime, feeds);
  for (size_t cut = 0; cut < kCuts; ++cut) {
    if (distance(runs.next(deadline), reference.outputs).within(allowed))
      return cut == 0 ? 0 : products[cut * products.size() / kCuts - 1] + 1;
  }
  return 0;  // It is ill-conditioned to its end, so the check must decide.
} catch (const OrtError&) {
  return 0;
}

}  // namespace tensormend
