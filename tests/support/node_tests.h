#pragma once

#include <string>
#include <vector>

#include "onnx_io/import.h"
#include "runtime/ort/session.h"

namespace tensormend::test {

/// One of the ONNX package's tests of a single operator.
struct NodeTest {
  std::string name;
  onnx_io::Model model;
  Feed inputs;
  std::vector<Array> outputs;

  /// The model with all inputs but the first few as constants.
  [[nodiscard]] onnx_io::Model with_constants(size_t kept = 1) const;
  /// The forms in which kernels may take it: as it is, and with its parameters as constants.
  [[nodiscard]] std::vector<onnx_io::Import> imports() const;
};

/// Those whose inputs and outputs are tensors of numbers. None if the package is not installed.
std::vector<NodeTest> node_tests();

/// The same, but where an operator has cases only on other types, or only in an opset before the
/// first that Tensormend knows, they are converted.
std::vector<NodeTest> node_tests_for_kernels();

}  // namespace tensormend::test
