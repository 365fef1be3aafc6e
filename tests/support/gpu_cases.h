#pragma once

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "runtime/measure/runner.h"

namespace tensormend::test {

/// A small model and what it must give. The same ones run on the double, on a GPU that the tests
/// find, and in scripts/gpu-check.
struct GpuCase {
  static constexpr double kTolerance = 3e-5;

  std::string name;
  native::Graph graph;
  onnx_io::ConstantValues constants;
  Feed inputs;
  std::vector<Array> outputs;
  /// Of its default plan: K for a kernel, L for a library's call, C for a check. Empty for any.
  std::string launches;

  /// The default plan, and as many more as run each variant of each task.
  [[nodiscard]] std::vector<native::Plan> plans(const native::Backend& backend) const;
  [[nodiscard]] double error_of(const native::Plan& plan) const;
};

/// With the outputs of ONNX Runtime. Empty if a part of it needs that.
std::optional<GpuCase> model_case(std::string name, const onnx_io::Import& model,
                                  const Feed& inputs);

/// A layer of BERT on `x`, with 4 heads of 8 channels. A name is a dynamic axis.
onnx_io::Model encoder_layer(std::variant<int, const char*> batch,
                             std::variant<int, const char*> tokens);

/// With the outputs of the evaluator.
GpuCase gpu_case(std::string name, const Tensor& program, std::string launches = "");

/// One for each assumption about a GPU that the others share, and for each fault that they would
/// miss.
std::vector<GpuCase> telling_cases();
std::vector<GpuCase> convolution_cases();
std::vector<GpuCase> matmul_cases();
std::vector<GpuCase> kernel_cases();
/// For the operators that the IR lacks: ONNX's own tests, and larger ones against ONNX Runtime.
std::vector<GpuCase> operator_cases();

/// For this machine's GPU, or with a file's description.
native::Backend cuda_backend(bool tf32 = false, const std::filesystem::path& description = {});

}  // namespace tensormend::test
