#pragma once

#include "compiler/deployment.h"
#include "onnx_io/model.h"
#include "optimizer/options.h"
#include "optimizer/report/report.h"

#include "cache/database.h"
#include "optimizer/check_error.h"
#include "runtime/ort/model_with_library.h"
#include "runtime/ort/session.h"
#include "runtime/plan/plan.h"

namespace tensormend {

struct Compiled {
  /// Empty if another machine must first measure the jobs that are now in the deployment's folder.
  std::optional<native::Plan> plan;
  Report report;
  size_t jobs = 0;  ///< In that folder. With none, the machine has only to say what it is.
};

/// A plan that computes the model's function, at the shapes that the options give. `runtime` is the
/// reference for values and for speed.
///
/// Throws InputError if the model has no static shapes, has operators that the target lacks or does
/// not run, and SystemError if the target's device, compiler or libraries are missing.
Compiled compile(onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
                 const Options& options = {}, const Observer& observer = {},
                 const native::Deployment& deployment = {});

struct CompiledLibrary {
  ModelWithLibrary result;
  Report report;
};

/// The same kernels as custom operators for ONNX Runtime, with a standard model that uses them.
/// Throws as `compile` does, and InputError unless the deployment is for this machine's processor.
CompiledLibrary compile_library(onnx_io::Model model, const OnnxRuntime& runtime,
                                Database& database, const Options& options = {},
                                const Observer& observer = {},
                                const native::Deployment& deployment = {});

}  // namespace tensormend
