#pragma once

#include <optional>
#include <variant>

#include "runtime/measure/distance.h"
#include "runtime/measure/runner.h"

namespace tensormend {

/// What a target writes.
using Artifact = std::variant<onnx_io::Model, native::Plan, ModelWithLibrary>;

/// A whole model or plan, with what is known of it so far.
struct Candidate {
  Runner& load(const OnnxRuntime& runtime);
  /// Whether two of its kind would take too much memory to be loaded at once.
  [[nodiscard]] bool too_large_to_race() const;

  Artifact artifact;
  size_t bytes = 0;  ///< Of its file, if they may count against `Options::max_growth`.
  std::optional<Distance> error;
  std::optional<double> ms_alone;
  std::optional<Runner> runner;
  bool from_file = false;  ///< See `library_runner`.
};

}  // namespace tensormend
