#include "optimizer/measure/candidate.h"

#include "base/overloaded.h"
#include "onnx_io/write.h"

namespace tensormend {

Runner& Candidate::load(const OnnxRuntime& runtime) {
  if (runner) return *runner;
  const Overloaded loaded{
      [&](const onnx_io::Model& model) { return ort_runner(runtime, model); },
      [&](const native::Plan& plan) { return plan_runner(plan, runtime.settings().library); },
      [&](const ModelWithLibrary& compiled) {
        return library_runner(runtime, compiled, from_file);
      }};
  return runner.emplace(std::visit(loaded, artifact));
}

bool Candidate::too_large_to_race() const {
  constexpr size_t kMostBytes = 1'500'000'000;
  const Overloaded in_memory{[](const auto& whole) { return weight_bytes(whole); },
                             [&](const ModelWithLibrary& compiled) {
                               return std::max(bytes, weight_bytes(compiled.model));
                             }};
  return kMostBytes < std::visit(in_memory, artifact);
}

}  // namespace tensormend
