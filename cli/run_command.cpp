#include <algorithm>
#include <ranges>

#include "cli/commands.h"
#include "onnx_io/read.h"
#include "runtime/plan/file.h"

namespace tensormend::cli {

Exit run_file(const Arguments& arguments) try {
  const PlanArguments& given = arguments.plan;
  if (native::is_plan(given.plan)) {
    if (!arguments.library.empty())
      throw InputError("--library is for a model; a plan has its kernels");
    return run_plan(given);
  }
  if (given.profile) throw InputError("--profile is for a plan");
  const onnx_io::Model model = onnx_io::read_model(given.plan);
  const auto names_of = [](const std::vector<onnx_io::ValueInfo>& ports) {
    return std::vector(std::from_range, std::views::transform(ports, &onnx_io::ValueInfo::name));
  };
  const std::vector<std::string> inputs = names_of(model.graph.inputs);
  for (const std::string& name : std::views::keys(given.inputs)) {
    if (!std::ranges::contains(inputs, name))
      throw InputError("the model has no input {:?}; it has {}", name, inputs);
  }
  Session session(OnnxRuntime({.threads = given.threads.value_or(arguments.runtime.threads),
                               .library = given.ort_library}),
                  model, Session::Mode::Deployed, {arguments.library});
  std::vector<Array> outputs;
  run_and_write(
      given, names_of(model.graph.outputs), [&] { outputs = session.run(given.inputs); },
      [&](size_t i) { return outputs[i]; }, model.files);
  return Exit::Done;
} catch (const OrtError& error) {
  throw InputError("cannot run {}: {}", arguments.plan.plan.string(), error.what());
}

}  // namespace tensormend::cli
