#include "tests/support/models.h"

#include "mltp/build.h"
#include "mltp/evaluate.h"
#include "mltp/parse.h"
#include "onnx_io/export.h"
#include "runtime/measure/distance.h"
#include "runtime/ort/feed.h"

namespace tensormend::test {
namespace {

Elements<double> random_weights(const Input& variable) {
  return [residues = random_residues(variable, 0)](int64_t i) {
    return static_cast<double>(residues(i).value() % 1024) / 1024 - 0.5;
  };
}

Array rounded(const Tensor& program, const Bindings& bindings) {
  const std::vector<double> values = evaluate(program, bindings);
  return Array::of(program->shape, {values.begin(), values.end()});
}

}  // namespace

const OnnxRuntime& runtime() {
  static const OnnxRuntime kRuntime({.threads = 1});
  return kRuntime;
}

Array evaluated(const Tensor& program, const Feed& feed) {
  return rounded(program, [&](const Input& variable) -> Elements<double> {
    if (!feed.contains(variable.name)) return random_weights(variable);
    return [&array = feed.at(variable.name)](int64_t i) { return array.at(i); };
  });
}

onnx_io::Model model_of(const Tensor& program, int64_t opset) {
  const NamedTensor output{"y", program};
  return onnx_io::export_model({&output, 1}, opset,
                               [](const Tensor& constant) { return evaluated(constant); });
}

onnx_io::Model model_of(std::string_view text, int64_t opset) {
  return model_of(parse(text), opset);
}

double error_against(const onnx_io::Model& model, const Tensor& program,
                     const onnx_io::Import* import) {
  const Feed feed = random_feed(model, 1);
  Feed variables = feed;
  if (import != nullptr) {
    for (const auto& [name, constant] : import->constants) variables.emplace(name, constant.array);
  }
  const Array expected = evaluated(program, variables);
  return distance(Session(runtime(), model, Session::Mode::Reference).run(feed), {&expected, 1})
      .severity();
}

double error_between(const onnx_io::Model& a, const onnx_io::Model& b) {
  const Feed feed = random_feed(a, 1);
  return distance(Session(runtime(), b).run(feed),
                  Session(runtime(), a, Session::Mode::Reference).run(feed))
      .severity();
}

std::string operators_of(const onnx_io::Model& model) {
  std::string text;
  for (const onnx_io::Node& node : model.graph.nodes) {
    text += (text.empty() ? "" : " ") + node.op_type;
  }
  return text;
}

}  // namespace tensormend::test
