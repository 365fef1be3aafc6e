#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/passes/row_groups.h"

namespace tensormend::native {

/// Launches that compute the same values as the other variants of their task.
using Variant = std::vector<Launch>;

bool calls_library(const Variant& variant);

struct Task {
  std::vector<Variant> variants;  ///< The default first.
  Digest signature;               ///< The same for tasks that differ only in their buffers.
  size_t tuned = 0;               ///< How many of the last variants the tuner has scheduled.
  RowGroup group;  ///< What its variants compute. It has no stage if the task is no generated code.
};

/// A plan with choices left open. Its launches name values, which have no place in memory yet.
struct LoweredModule {
  std::vector<Value> values;
  std::vector<Task> tasks;
  std::map<std::string, Kernel> kernels;  ///< By symbol.
  Mask guard;                             ///< See `Graph`.
  Plan outline;                           ///< The target and the ports.
  /// For each packed constant, the element of its source that each of its own is.
  std::map<size_t, Access> packings;
  TypedWeights typed_weights;
  /// The numbers of each dynamic `LibraryCall`. The first entry is for the others, and empty.
  std::vector<Indices> call_sizes = std::vector<Indices>(1);
};

/// The elements that each thread has of a value that is `per_thread`.
Index share_of(const Value& value);

enum class Variants : uint8_t { Default, All };

/// Fuses, chooses layouts, schedules, and packs the weights.
LoweredModule lower_graph(Graph graph, const Backend& backend,
                          Variants variants = Variants::Default);

/// A row group's nests as `Backend::schedules` takes them: in blocks of `rows`, unless that is
/// zero.
std::vector<Nest> unscheduled(const RowGroup& group, int64_t rows, std::vector<Value>& values,
                              int threads = 1, double block_bytes = HUGE_VAL);

/// Packs the weights of such nests once they are scheduled, and adds their kernels to the module.
Variant variant_from(const RowGroup& group, const std::vector<Nest>& nests, LoweredModule& lowered,
                     const Backend& backend);
/// The same with the first of the target's own schedules.
Variant default_variant(const RowGroup& group, LoweredModule& lowered, const Backend& backend);

/// Sets the task's signature from its variants.
void sign(Task& task);

}  // namespace tensormend::native
