#pragma once

#include <string>
#include <string_view>

#include "onnx_io/import.h"
#include "runtime/ort/session.h"

namespace tensormend::test {

const OnnxRuntime& runtime();

/// In float64, rounded once. A variable that `feed` lacks has random elements that go by its name.
Array evaluated(const Tensor& program, const Feed& feed = {});

/// A program as a model with the output "y", and the weights of `evaluated`.
onnx_io::Model model_of(const Tensor& program, int64_t opset = 17);
onnx_io::Model model_of(std::string_view text, int64_t opset = 17);

/// The severity of the distance between a model on ONNX Runtime and a program in float64, whose
/// weights are those of `model_of`, or else those of `import`.
double error_against(const onnx_io::Model& model, const Tensor& program,
                     const onnx_io::Import* import = nullptr);
double error_between(const onnx_io::Model& a, const onnx_io::Model& b);

/// The operators of a model, with spaces between.
std::string operators_of(const onnx_io::Model& model);

}  // namespace tensormend::test
