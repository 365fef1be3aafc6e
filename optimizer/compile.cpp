#include "optimizer/compile.h"

#include "compiler/backends.h"
#include "onnx_io/quantization.h"
#include "optimizer/measure/local_measurer.h"
#include "optimizer/measure/remote_measurer.h"
#include "optimizer/pipeline.h"
#include "optimizer/targets/native/native_target.h"
#include "runtime/cuda/device.h"

namespace tensormend {
namespace {

/// Empty for a GPU of another machine that has not said what it is. A processor is taken to be like
/// this one until then.
std::optional<native::Device> device_for(const native::Deployment& deployment,
                                         std::optional<native::Device> reported) {
  if (!deployment.device_description.empty()) {
    const native::Device described = native::cuda::described(deployment.device_description);
    if (!reported || reported->architecture == described.architecture)
      return reported.value_or(described);
    throw InputError("the description is of {}, and the jobs were measured on {}", described.name,
                     reported->name);
  }
  if (reported || (!deployment.jobs.empty() && deployment.target != "cpu")) return reported;
  try {
    return native::platform_of(deployment.target).describe();
  } catch (const SystemError& error) {
    throw SystemError("{}. For another machine's GPU, add --export-jobs or --device-description",
                      error.what());
  }
}

Compiled compile_for(onnx_io::Model model, const native::Deployment& deployment,
                     const native::Backend& backend, Measurer& measurer, const Context& context) {
  const NativeTarget target(deployment, backend, measurer, context);
  auto [artifact, report] = run_pipeline(std::move(model), target, measurer, context);
  return {std::get<native::Plan>(std::move(artifact)), std::move(report)};
}

Compiled compile_through_jobs(onnx_io::Model model, const native::Deployment& deployment,
                              const Context& context) {
  accept_for_kernels(model, context, Wrapping::Plan, true);  // Before the folder is touched.
  RemoteMeasurer measurer(deployment.jobs, deployment.target, context.database);
  Compiled compiled;
  try {
    const std::optional<native::Device> device = device_for(deployment, measurer.device());
    if (!device) throw Waiting();
    const native::Backend backend = make_backend(deployment, *device, context.database);
    measurer.aim_at(backend.build, device->name);
    compiled = compile_for(std::move(model), deployment, backend, measurer, context);
  } catch (const Waiting&) {
    compiled = {};
  }
  compiled.jobs = measurer.send();
  return compiled;
}

native::Deployment on_this_machine(native::Deployment deployment, const onnx_io::Model& model,
                                   const OnnxRuntime& runtime) {
  for (const native::cpu::Isa& isa : native::cpu::vnni_instruction_sets()) {
    if (deployment.isa == nullptr && isa.without_vnni == &native::cpu::best_isa() &&
        isa.available() && onnx_io::has_quantizers(model.graph))
      deployment.isa = &isa;
  }
  deployment.threads = deployment.threads.value_or(runtime.settings().threads);
  return deployment;
}

native::Backend backend_for(const native::Deployment& deployment, const Context& context) {
  return make_backend(deployment, device_for(deployment, std::nullopt).value_or(native::Device()),
                      context.database,
                      [&budget = context.budget] { return budget.out_of_time_for_kernels(); });
}

}  // namespace

Compiled compile(onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
                 const Options& options, const Observer& observer,
                 const native::Deployment& deployment) {
  TimeBudget budget(options.time_limit, observer);
  const Context context{runtime, database, options, observer, budget};
  const bool described = !deployment.device_description.empty();
  if (deployment.seconds_to_tune > 0 && (described || !deployment.jobs.empty())) {
    throw InputError(
        "--tune needs the device in this machine; tune there, and bring its database here with "
        "`cache merge`");
  }
  if (!deployment.jobs.empty()) return compile_through_jobs(std::move(model), deployment, context);

  const native::Deployment here = on_this_machine(deployment, model, runtime);
  const native::Backend backend = backend_for(here, context);
  LocalMeasurer local(runtime, database);
  Measurer absent(database);
  return compile_for(std::move(model), here, backend, described ? absent : local, context);
}

CompiledLibrary compile_library(onnx_io::Model model, const OnnxRuntime& runtime,
                                Database& database, const Options& options,
                                const Observer& observer, const native::Deployment& deployment) {
  if (deployment.target != "cpu" || !deployment.jobs.empty()) {
    throw InputError(
        "a kernel library is made on the CPU that it is for, so {} needs an output that ends in "
        ".plan",
        deployment.jobs.empty() ? "--target " + deployment.target : "--export-jobs");
  }
  runtime.require_custom_operators();
  TimeBudget budget(options.time_limit, observer);
  const Context context{runtime, database, options, observer, budget};
  const native::Deployment here = on_this_machine(deployment, model, runtime);
  native::Backend backend = backend_for(here, context);
  // Where the library runs there is no oneDNN.
  backend.library.engines = [](const native::LibraryCall&) {
    return std::vector<native::LibraryCall>();
  };
  LocalMeasurer measurer(runtime, database);
  const NativeTarget target(here, backend, measurer, context, Wrapping::Library);
  auto [artifact, report] = run_pipeline(std::move(model), target, measurer, context);
  return {std::get<ModelWithLibrary>(std::move(artifact)), std::move(report)};
}

}  // namespace tensormend
