#pragma once

#include <span>
#include <vector>

#include "base/isolation.h"
#include "optimizer/reference/test_inputs.h"
#include "runtime/ort/session.h"

namespace tensormend {

struct CannotLoad : OrtError {
  using OrtError::OrtError;
};

struct TooSlow : OrtError {
  using OrtError::OrtError;
};

/// Runs of one session on some feeds, with the runtime's optimizations off and its random operators
/// seeded. They are in a process of their own, since ONNX Runtime dies on data that a model does
/// not expect, as in an integer division by zero, and cannot be stopped within a node.
class ReferenceRuns {
 public:
  /// Throws CannotLoad.
  ReferenceRuns(const onnx_io::Model& model, const OnnxRuntime& runtime,
                std::span<const Feed> feeds);

  /// The outputs for the next feed. After TooSlow there are no more. Throws OrtError if the model
  /// fails on this one.
  std::vector<Array> next(const Deadline& deadline);

 private:
  std::string receive(const Deadline& deadline);

  Isolated process_;
};

/// Data that a model runs on, and what it then gives in such a run.
struct Reference {
  Feed feed;
  std::vector<Array> outputs;

  /// Tries normal random data, and positive data unless all outputs are finite. Each run may take
  /// `seconds`. If neither works, an OrtError says why, as the end of a sentence about the model.
  static Reference of(const onnx_io::Model& model, const OnnxRuntime& runtime,
                      const TestInputs& inputs, double seconds);
};

/// Whether ONNX Runtime takes the model.
bool loads(const onnx_io::Model& model, const OnnxRuntime& runtime);

}  // namespace tensormend
