#pragma once

#include <functional>
#include <vector>

#include "runtime/ort/model_with_library.h"
#include "runtime/ort/session.h"
#include "runtime/plan/plan.h"

namespace tensormend {

/// A whole model or plan that is loaded. Entries of a feed that are no input are ignored.
struct Runner {
  std::function<std::vector<Array>(const Feed&)> run;
  /// The milliseconds that a caller waits for a run.
  std::function<double(const Feed&)> time;
  /// For a plan, those of the device's work alone.
  std::function<double(const Feed&)> time_on_device;
  /// Makes its idle threads leave the cores to another runner.
  std::function<void()> rest = [] {};
  /// See `PlanSession`.
  std::function<std::vector<std::string>()> warnings = [] { return std::vector<std::string>(); };
};

/// With its random operators seeded.
Runner ort_runner(const OnnxRuntime& runtime, const onnx_io::Model& model,
                  const std::filesystem::path& library = {});

/// With `from_file` the model is written, and loaded as its user will load it.
Runner library_runner(const OnnxRuntime& runtime, const ModelWithLibrary& compiled, bool from_file);

Runner plan_runner(const native::Plan& plan, const std::filesystem::path& ort_library);

}  // namespace tensormend
