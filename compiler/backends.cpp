#include "compiler/backends.h"

#include "compiler/cpu/backend.h"
#include "compiler/cpu/compiler.h"
#include "compiler/cuda/backend.h"
#include "compiler/cuda/compiler.h"
#include "compiler/tuner/space.h"
#include "runtime/cuda/limits.h"
#include "runtime/cuda/toolkit.h"

namespace tensormend::native {
namespace {

Backend for_cpu(const Deployment& deployment, const Device& device, Database& database,
                const std::function<bool()>& out_of_time) {
  const cpu::Isa* best = cpu::find_isa(device.architecture);
  if (best == nullptr) throw InputError("this release has no code for {}", device.architecture);
  const cpu::Isa& isa = deployment.isa == nullptr ? *best : *deployment.isa;
  if (isa.lanes > best->lanes || (isa.without_vnni != nullptr && !isa.available())) {
    throw InputError("--isa is {}, and {} has only {}", isa.name, device.name, best->name);
  }
  const int threads = deployment.threads.value_or(device.cores);
  const auto compiler = std::make_shared<cpu::Compiler>(
      cpu::Compiler::Settings{
          .program = deployment.compiler, .isa = &isa, .out_of_time = out_of_time},
      database);
  Backend backend = cpu::backend(isa, threads);
  backend.device = device;
  backend.compiler = compiler->version();
  backend.build = fmt::format("tensormend {}, {} threads, {}", isa.name, threads, backend.compiler);
  backend.space = std::make_shared<tuner::Space>(tuner::cpu_space(isa, threads));
  backend.link = std::bind_front(&cpu::Compiler::link, compiler);
  backend.compile = std::bind_front(&cpu::Compiler::compile, compiler);
  backend.link_with_host = std::bind_front(&cpu::Compiler::link_with_host, compiler);
  return backend;
}

Backend for_cuda(const Deployment& deployment, const Device& device, Database& database,
                 const std::function<bool()>& /*out_of_time*/) {
  cuda::check_description(device);
  Backend backend = cuda::backend(device, deployment.tf32);
  backend.compiler = cuda::compiler_for(device);
  backend.build = fmt::format("tensormend {}, {}, {}", device.architecture,
                              deployment.tf32 ? "TF32" : "float32", backend.compiler);
  backend.space = std::make_shared<tuner::Space>(tuner::cuda_space());
  backend.link = [&database, architecture = device.architecture](const auto& kernels) {
    return cuda::pack(cuda::compile(kernels, architecture, database));
  };
  backend.check = [](const Plan& plan) { cuda::check_limits(plan); };
  return backend;
}

}  // namespace

Backend make_backend(const Deployment& deployment, const Device& device, Database& database,
                     const std::function<bool()>& out_of_time) {
  const std::map<std::string_view, decltype(&for_cpu)> makers{{"cpu", for_cpu}, {"cuda", for_cuda}};
  return makers.at(platform_of(deployment.target).target)(deployment, device, database,
                                                          out_of_time);
}

}  // namespace tensormend::native
