#include "tests/support/gpu_cases.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/mapped_file.h"
#include "compiler/frontend/from_model.h"
#include "compiler/frontend/from_program.h"
#include "compiler/frontend/operators.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "runtime/cuda/device.h"
#include "runtime/measure/distance.h"
#include "runtime/ort/feed.h"
#include "tests/support/models.h"
#include "tests/support/node_tests.h"
#include "tests/support/plans.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using namespace native;

struct Row {
  const char* name;
  const char* launches;
  std::string text;
};

std::vector<GpuCase> cases_of(const std::vector<Row>& rows) {
  std::vector<GpuCase> cases;
  for (const auto& [name, launches, text] : rows)
    cases.push_back(gpu_case(name, parse(text), launches));
  return cases;
}

/// Empty if a part of it needs ONNX Runtime.
std::optional<GpuCase> native_case(std::string name, const onnx_io::Import& model, Feed inputs,
                                   std::vector<Array> outputs) try {
  const auto import = std::make_shared<const onnx_io::Import>(model);
  Graph graph = graph_of(*import);
  for (const Step& step : graph.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr && std::holds_alternative<OrtCall>(launch->work)) return std::nullopt;
  }
  return GpuCase{
      std::move(name), std::move(graph),
      [import](const Tensor& constant) { return onnx_io::DerivedWeights(*import)(constant); },
      std::move(inputs), std::move(outputs)};
} catch (const InputError&) {
  return std::nullopt;
}

/// An operator whose result has the shape of x, on x and the weights w.
std::optional<GpuCase> large_case(const std::string& type, const std::string& operands,
                                  size_t weights) {
  onnx_io::Model model = model_of(operands + " y = add(x, w)");
  onnx_io::Node& node = model.graph.nodes.back();
  node.op_type = type;
  node.inputs.resize(1 + weights, node.inputs.back());
  return model_case(type + " of " + operands, onnx_io::import_model(model), random_feed(model, 0));
}

/// ONNX's cases of Cast are all on types that kernels lack.
std::optional<GpuCase> truncation_case() {
  onnx_io::Model model = model_of("x = input[7, 100] a = add(x, x) b = add(a, a) y = add(b, b)");
  for (const auto& [i, type] : {std::pair(1, ElementType::Int64), {2, ElementType::Float}}) {
    onnx_io::Node& node = model.graph.nodes.at(i);
    node = {"Cast", {node.inputs[0]}, node.outputs, {{"to", static_cast<int64_t>(type)}}};
  }
  return model_case("Cast", onnx_io::import_model(model), random_feed(model, 0));
}

std::optional<GpuCase> half_case() {
  Sketch s;
  s.input("x", {5, 40}, ElementType::Float16);
  const std::string product =
      s.add("MatMul", {s.cast("x", ElementType::Float), s.weights({40, 6})});
  const std::string rounded = s.cast(
      s.cast(s.cast(s.add("Mul", {product, s.number(9)}), ElementType::Int64), ElementType::Float),
      ElementType::Float16);
  s.output(rounded, ElementType::Float16);
  return model_case("float16 ports", onnx_io::import_model(s.model), random_feed(s.model, 0));
}

GpuCase with_a_nan() {
  const Tensor program = parse(
      "x = input[1, 32, 9, 9] w = weight[32, 32, 3, 3] b = weight[32] c = conv(x, w, b) "
      "y = pointwise(c, function=Relu)");
  GpuCase made = gpu_case("a NaN before a Relu", program);
  const Array x = made.inputs.at("x");
  made.inputs["x"] =
      Array::generate(x.type, x.shape, [&](int64_t i) { return i == 40 ? NAN : x.at(i); });
  made.outputs = {evaluated(program, made.inputs)};
  return made;
}

}  // namespace

std::optional<GpuCase> model_case(std::string name, const onnx_io::Import& model,
                                  const Feed& inputs) {
  return native_case(std::move(name), model, inputs,
                     Session(runtime(), model.model, Session::Mode::Reference).run(inputs));
}

onnx_io::Model encoder_layer(std::variant<int, const char*> batch,
                             std::variant<int, const char*> tokens) {
  constexpr int kWidth = 32;
  Sketch s;
  s.input("x", {batch, tokens, kWidth});
  const auto dense = [&](const std::string& x, int64_t from, int64_t to) {
    return s.add("Add", {s.add("MatMul", {x, s.weights({from, to})}), s.weights({to})});
  };
  const auto heads = [&](const Shape& order) {
    return s.add("Transpose",
                 {s.add("Reshape", {dense("x", kWidth, kWidth), s.list({0, 0, 4, 8})})},
                 {{"perm", order}});
  };
  const auto normed = [&](const std::string& x, const std::string& residual) {
    return s.add("LayerNormalization",
                 {s.add("Add", {x, residual}), s.weights({kWidth}), s.weights({kWidth})});
  };
  const std::string scores = s.add("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const std::string shares = s.add("Softmax", {s.add("Div", {scores, s.number(3)})});
  const std::string mixed = s.add("Transpose", {s.add("MatMul", {shares, heads({0, 2, 1, 3})})},
                                  {{"perm", Shape{0, 2, 1, 3}}});
  const std::string middle =
      normed(dense(s.add("Reshape", {mixed, s.list({0, 0, kWidth})}), kWidth, kWidth), "x");
  s.output(normed(dense(s.add("Erf", {dense(middle, kWidth, 64)}), 64, kWidth), middle));
  return s.model;
}

std::vector<GpuCase> telling_cases() {
  const std::string x = "x = input[1, 64, 8, 8] b = weight[64] ";
  const std::string padded = "before=[1, 1], after=[1, 1])";
  std::vector<GpuCase> cases = cases_of({
      {"one kernel", "K", "x = input[1000] y = mul(x, x)"},
      {"a team of several warps", "K", "x = input[3, 2000] y = sum(x, axes=[1])"},
      {"a matmul with a bias and a residual", "L",
       "x = input[2, 5, 64] w = weight[64, 64] b = weight[64] m = matmul(x, w) s = add(m, b) y = "
       "add(s, x)"},
      {"wide enough for tensor cores", "L",
       x + "w = weight[64, 64, 3, 3] y = conv(x, w, " + padded},
      {"fused, and wide enough for tensor cores", "",
       x + "w = weight[64, 64, 3, 3] c = conv(x, w, b, " + padded + " y = add(x, c)"},
      {"grouped, and wide enough for tensor cores", "L",
       x + "w = weight[64, 32, 3, 3] y = conv(x, w, groups=2, " + padded},
  });
  cases.push_back(with_a_nan());
  const onnx_io::Model fixed = encoder_layer(1, 19);
  const onnx_io::Model open = encoder_layer("n", "t");
  for (const std::optional<GpuCase>& made :
       {model_case("an encoder's layer", onnx_io::import_model(fixed), random_feed(fixed, 0)),
        model_case("another shape than the tuned one", dynamic_import(open, {{"x", {1, 19, 32}}}),
                   feed_at(open, {{"x", {3, 41, 32}}})),
        half_case()}) {
    if (!made) throw InternalError("a case needs ONNX Runtime");
    cases.push_back(*made);
  }
  return cases;
}

std::vector<Plan> GpuCase::plans(const Backend& backend) const {
  const LoweredModule lowered = lower_graph(graph, backend, Variants::All);
  std::vector<Plan> all;
  for (const std::vector<size_t>& picks : picks_of_each_variant(lowered)) {
    all.push_back(make_plan(backend, lowered, constants, picks));
  }
  return all;
}

double GpuCase::error_of(const Plan& plan) const {
  return distance(plan_runner(plan, {}).run(inputs), outputs).severity();
}

GpuCase gpu_case(std::string name, const Tensor& program, std::string launches) {
  Graph graph = graph_of(program);
  Feed inputs;
  for (const Port& port : graph.inputs) {
    // These use all 24 bits, so that TF32 would show.
    const Array coarse = evaluated(input(port.name, port.shape));
    inputs[port.name] =
        Array::generate(port.type, port.shape, [&](int64_t i) { return coarse.at(i) / 1.1; });
  }
  return {std::move(name),
          std::move(graph),
          [](const Tensor& constant) { return evaluated(constant); },
          inputs,
          {evaluated(program, inputs)},
          std::move(launches)};
}

std::vector<GpuCase> convolution_cases() {
  const std::string x = "x = input[2, 8, 9, 10] w = weight[8, 8, 3, 3] b = weight[8] ";
  const std::string padded = "before=[1, 1], after=[1, 1])";
  return cases_of({
      {"bare", "L", x + "y = conv(x, w)"},
      {"bias, residual and Relu", "LK",
       x + "c = conv(x, w, b, " + padded + " s = add(x, c) y = pointwise(s, function=Relu)"},
      {"a residual without a bias", "L", x + "c = conv(x, w, " + padded + " y = add(x, c)"},
      {"Relu without a bias", "LK", x + "c = conv(x, w) y = pointwise(c, function=Relu)"},
      {"an epilogue that cuDNN lacks", "LK",
       x + "c = conv(x, w, b) y = pointwise(c, function=Tanh)"},
      {"strides, dilations and unequal pads", "L",
       x + "y = conv(x, w, b, strides=[2, 1], dilations=[1, 2], before=[0, 3], after=[2, 1])"},
      {"groups", "L", "x = input[1, 8, 7, 6] w = weight[6, 4, 3, 3] y = conv(x, w, groups=2)"},
      {"depthwise", "K",
       "x = input[1, 8, 9, 12] w = weight[8, 1, 3, 3] y = conv(x, w, groups=8, " + padded},
      {"one axis", "L",
       "x = input[2, 12, 31] w = weight[5, 12, 3] b = weight[5] y = conv(x, w, b, dilations=[3])"},
      {"three axes", "L",
       "x = input[1, 4, 5, 6, 7] w = weight[3, 4, 2, 3, 2] y = conv(x, w, before=[1, 0, 1])"},
      {"weights that vary", "L", "x = input[1, 8, 6, 6] w = input[4, 8, 3, 3] y = conv(x, w)"},
      {"parts of a concat in place", "LL",
       "x = input[1, 32, 4, 4] v = weight[3, 32, 1, 1] w = weight[5, 32, 1, 1] c = conv(x, v) "
       "d = conv(x, w) y = concat(c, d, axis=1)"},
      {"a part that is not aligned", "LLK",
       "x = input[1, 32, 3, 3] v = weight[3, 32, 1, 1] w = weight[5, 32, 1, 1] c = conv(x, v) "
       "d = conv(x, w) y = concat(c, d, axis=1)"},
      {"transposed", "L", x + "y = conv_transpose(x, w, strides=[2, 2], " + padded},
      {"transposed, with output padding, groups and an epilogue", "LK",
       "x = input[1, 16, 5, 4] w = weight[16, 3, 3, 2] b = weight[6] c = conv_transpose(x, w, b, "
       "strides=[2, 3], before=[1, 0], after=[0, -1], groups=2) y = pointwise(c, function=Relu)"},
      {"transposed, of one axis", "L",
       "x = input[1, 8, 11] w = weight[8, 4, 4] y = conv_transpose(x, w, strides=[2], before=[1], "
       "after=[1])"},
  });
}

std::vector<GpuCase> matmul_cases() {
  std::vector<GpuCase> cases = cases_of({
      {"plain", "L", "x = input[5, 37] w = weight[37, 11] y = matmul(x, w)"},
      {"one row, with a bias", "L",
       "x = input[1, 70] w = weight[70, 9] b = weight[9] m = matmul(x, w) y = add(m, b)"},
      {"one column", "L", "x = input[7, 33] w = weight[33, 1] y = matmul(x, w)"},
      {"a batch that shares its weights", "L",
       "x = input[2, 3, 5, 33] w = weight[33, 6] y = matmul(x, w)"},
      {"a batch that shares its left factor", "L",
       "w = weight[6, 33] x = input[3, 33, 5] y = matmul(w, x)"},
      {"a batch with a bias and a residual", "L",
       "x = input[3, 5, 33] z = input[3, 33, 6] b = weight[6] r = input[3, 5, 6] m = matmul(x, z) "
       "s = add(m, b) y = add(s, r)"},
      {"two batches", "L", "x = input[2, 3, 5, 33] z = input[2, 3, 33, 4] y = matmul(x, z)"},
      {"batches that cuBLAS cannot broadcast", "K",
       "x = input[2, 1, 5, 33] z = input[1, 3, 33, 4] y = matmul(x, z)"},
  });
  const auto heads = [](const char* name, const Shape& order) {
    return transpose(reshape(input(name, {7, 96}), {7, 3, 32}), order);
  };
  const Tensor scores = make(MatMul{}, {heads("q", {1, 0, 2}), heads("k", {1, 2, 0})});
  cases.push_back(gpu_case("views as strides", transpose(scores, {2, 0, 1}), "L"));
  const Tensor sparse = slice(input("x", {12, 80}), {{1, 2, 5}, {3, 2, 35}});
  cases.push_back(
      gpu_case("a view that is copied", make(MatMul{}, {sparse, weight("w", {35, 6})}), "KL"));
  const Tensor box = slice(input("x", {12, 80}), {{1, 2, 5}, {3, 1, 35}});
  cases.push_back(gpu_case("a slice in place", make(MatMul{}, {box, weight("w", {35, 6})}), "L"));
  return cases;
}

std::vector<GpuCase> kernel_cases() {
  std::vector<GpuCase> cases = cases_of({
      {"a pointwise chain", "K",
       "x = input[3, 8, 20] b = weight[8, 1] s = add(x, b) t = pointwise(s, function=Sigmoid) y = "
       "mul(s, t)"},
      {"a sum of rows", "K", "x = input[37, 100] y = sum(x, axes=[1])"},
      {"a sum of columns", "K", "x = input[9, 100] y = sum(x, axes=[0])"},
      {"a long sum", "K",
       "x = input[2, 9001] a = pointwise(x, function=Sigmoid) y = sum(a, axes=[1])"},
  });
  cases.push_back(gpu_case("a transpose", transpose(input("x", {2, 45, 50}), {0, 2, 1}), "K"));
  const Tensor conv = parse(
      "x = input[1, 32, 33, 33] w = weight[4, 32, 3, 3] y = conv(x, w, before=[1, 1], after=[1, "
      "1])");
  cases.push_back(gpu_case(
      "Toom-Cook",
      corrected_mutant(conv, "F(4,3) on axis 2, F(4,3) on axis 3, as matmul axis by axis"), "KLK"));
  cases.push_back(gpu_case(
      "Toom-Cook with corrections",
      corrected_mutant(
          conv, "F(4,3) on axis 2, F(4,3) on axis 3, whole tiles only, as matmul axis by axis")));
  for (const Function& function : functions()) {
    const std::string name(function.name);
    cases.push_back(gpu_case(name, make(Pointwise{.function = name}, {input("x", {50})}), "K"));
  }
  return cases;
}

std::vector<GpuCase> operator_cases() {
  std::vector<std::optional<GpuCase>> all{
      large_case("Softmax", "x = input[3, 7, 100] w = weight[100]", 0),
      large_case("LayerNormalization", "x = input[5, 768] w = weight[768]", 2),
      large_case("InstanceNormalization", "x = input[2, 12, 9, 12] w = weight[12]", 2)};
  std::vector<NodeTest> tests = node_tests_for_kernels();
  std::ranges::sort(tests, {}, [](const NodeTest& test) {
    return std::pair(test.model.graph.nodes.size(), test.name);
  });
  for (const NativeOperator& entry : native_operators()) {
    if (std::ranges::contains(quantized_operators(), entry.op_type, &NativeOperator::op_type))
      continue;
    std::optional<GpuCase>& first = all.emplace_back();
    if (entry.op_type == "Cast") first = truncation_case();
    for (const NodeTest& test : tests) {
      if (first ||
          !std::ranges::contains(test.model.graph.nodes, entry.op_type, &onnx_io::Node::op_type))
        continue;
      for (const onnx_io::Import& import : test.imports()) {
        if (!first) first = native_case(test.name, import, test.inputs, test.outputs);
      }
    }
  }
  std::vector<GpuCase> cases;
  for (std::optional<GpuCase>& made : all) {
    if (made) cases.push_back(std::move(*made));
  }
  return cases;
}

Backend cuda_backend(bool tf32, const std::filesystem::path& description) {
  static Database database;
  const Device device = description.empty()
                            ? platform_of("cuda").describe()
                            : cuda::described(std::string(MappedFile::open(description).text()));
  return make_backend({.target = "cuda", .tf32 = tf32}, device, database);
}

}  // namespace tensormend::test
