#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/deadline.h"
#include "onnx_io/dataflow.h"
#include "optimizer/options.h"
#include "runtime/ort/session.h"

// Clean-ups work on ONNX nodes, hold for all input shapes, and take linear time. Each sees only a
// model's main graph. A subgraph or a function is given to it as a model of its own.

namespace tensormend {

struct CleanupContext {
  const OnnxRuntime& runtime;
  const Deadline& deadline;
  /// What folding a group of constants may add to the weights. A file should not grow, but a plan
  /// would have to call ONNX Runtime for them on each run.
  size_t fold_bytes = 0;
  bool enters_bodies = true;  ///< Those of If, Loop and Scan, and of local functions.
  bool for_kernels = false;   ///< Functions are inlined, and the bodies may get custom operators.
};

struct Cleanup {
  std::string_view name;
  /// Returns how many nodes or initializers it changed or removed. `taken` has the names of all
  /// scopes, and gains those of new values.
  int (*apply)(onnx_io::Model&, onnx_io::NameSet& taken, const CleanupContext&);
};

std::span<const Cleanup> cleanups();

/// Runs those that `options` do not skip, until nothing changes. Returns the changes of each.
std::map<std::string, int> clean_up(onnx_io::Model& model, const Options& options,
                                    const CleanupContext& context);

}  // namespace tensormend
