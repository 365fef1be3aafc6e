#include "runtime/cuda/limits.h"

#include "base/overloaded.h"

#include "runtime/cuda/convolution.h"
#include "runtime/cuda/gemm.h"

namespace tensormend::native::cuda {

void check_limits(const Plan& plan) { check_limits(plan, unpack(plan.contents(plan.code))); }

void check_limits(const Plan& plan, const Cubins& cubins) {
  const Overloaded fault_of{
      [&](const KernelCall& call) {
        if (!cubins.contains(call.symbol)) return "the plan lacks the kernel";
        if (call.blocks < 1 || call.blocks > kMaxBlocks || call.threads < 1 ||
            call.threads > kMaxThreadsInABlock || call.threads % kWarp != 0) {
          return "its grid is out of bounds";
        }
        return (call.buffers.size() + call.symbols.size()) * sizeof(void*) > kMaxParameterBytes
                   ? "it has too many buffers"
                   : "";
      },
      [](const LibraryCall& call) {
        return as_convolution(call) || as_gemm(call) ? "" : "no library takes its tensors";
      },
      [](const OrtCall&) { return "it needs ONNX Runtime"; }, [](const RangeCheck&) { return ""; }};
  for (const Launch& launch : plan.launches) {
    const std::string_view fault = std::visit(fault_of, launch.work);
    if (!fault.empty()) throw InputError("a GPU cannot run {:?}: {}", launch.label, fault);
  }
}

}  // namespace tensormend::native::cuda
