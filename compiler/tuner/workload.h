#pragma once

#include <memory>
#include <string>

#include "compiler/tuner/features.h"
#include "compiler/tuner/space.h"

namespace tensormend::native::tuner {

/// A task of a plan, taken out of it.
struct Workload {
  Digest digest;  ///< The same for tasks that differ only in their buffers, in any model.
  std::string label;
  std::string family;  ///< By its core operator, as in "conv" or "matmul in a row group".
  RowGroup group;
  std::vector<Value> values;  ///< Those of the row group alone.
  double multiply_adds = 0;
};

/// Empty unless the task is generated code, and small enough to hold several copies of.
std::optional<Workload> workload_of(const Task& task, const LoweredModule& lowered,
                                    const Backend& backend);

/// A candidate as the search handles it.
struct Individual {
  Trace trace;
  Digest kernels;  ///< Different traces may give the same ones.
  Features features;
};

/// See `replay`.
Individual individual_of(const Workload& workload, const Space& space, const Trace& earlier,
                         Random& random);

/// The launches of a whole trace, whose kernels and values are added to the module.
Variant variant_of(const Trace& trace, const RowGroup& group, const Space& space,
                   LoweredModule& lowered, const Backend& backend);

}  // namespace tensormend::native::tuner
