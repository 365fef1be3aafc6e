#include "optimizer/cleanup/cleanup.h"

#include <array>
#include <functional>

#include "base/error.h"
#include "onnx_io/function_bodies.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/types.h"
#include "optimizer/cleanup/passes.h"
#include "optimizer/cleanup/subgraphs.h"

namespace tensormend {
namespace {

/// Each method that changes a model returns whether it did.
class Cleaner {
 public:
  Cleaner(const Options& options, const CleanupContext& context)
      : options_(options), within_body_{context.runtime, context.deadline} {}

  /// The graph goes first, so that its subgraphs see the constants that it has folded, and last, to
  /// lose what they no longer read.
  bool clean(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context) {
    const bool changed = run_rounds(model, taken, context);
    const auto clean_subgraph = [&](onnx_io::Model& body) { return clean_body(body, taken); };
    if (!context.enters_bodies || !change_subgraphs(model, context.deadline, clean_subgraph))
      return changed;
    run_rounds(model, taken, context);
    return true;
  }

  bool clean_function(onnx_io::Model& body) {
    if (within_body_.deadline.passed() || !sort_nodes(body.graph)) return false;
    constants_to_initializers(body);  // They become nodes again, so this counts as no change.
    onnx_io::NameSet taken = names_in(body.graph);
    return clean_body(body, taken);
  }

  [[nodiscard]] const std::map<std::string, int>& changes() const { return changes_; }

 private:
  /// A body with a value past the limits stays as it is, since it may never run.
  bool clean_body(onnx_io::Model& body, onnx_io::NameSet& taken) {
    const std::map<std::string, int> before = changes_;
    try {
      return clean(body, taken, within_body_);
    } catch (const InputError&) {
      changes_ = before;
      return false;
    }
  }

  bool run_rounds(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context) {
    constexpr int kMaxRounds = 6;
    for (int round = 0; round < kMaxRounds; ++round) {
      bool changed = false;
      for (const Cleanup& cleanup : cleanups()) {
        const int count = options_.skips(cleanup.name) ? 0 : cleanup.apply(model, taken, context);
        if (count == 0) continue;
        changes_[std::string(cleanup.name)] += count;
        changed = true;
      }
      if (!changed) return round > 0;
    }
    return true;
  }

  const Options& options_;
  CleanupContext within_body_;  // Without `fold_bytes`, which each body would spend again.
  std::map<std::string, int> changes_;
};

}  // namespace

std::span<const Cleanup> cleanups() {
  // Dead readers would make a weight look shared, and folding a shared weight would copy it.
  static constexpr std::array kCleanups{
      Cleanup{.name = "merge-duplicates", .apply = merge_duplicates},
      Cleanup{.name = "remove-dead", .apply = remove_dead},
      Cleanup{.name = "fold-batch-norm", .apply = fold_batch_norm},
      Cleanup{.name = "fold-constants", .apply = fold_constants},
      Cleanup{.name = "raise-denormals", .apply = raise_denormals},
  };
  return kCleanups;
}

std::map<std::string, int> clean_up(onnx_io::Model& model, const Options& options,
                                    const CleanupContext& context) {
  onnx_io::mark_opaque_nodes(model);
  const int inlined = context.for_kernels ? inline_functions(model) : 0;
  if (context.for_kernels) declare_scan_outputs(model);
  Cleaner cleaner(options, context);
  onnx_io::NameSet taken = names_in(model.graph);
  cleaner.clean(model, taken, context);
  if (context.enters_bodies)
    change_function_bodies(model, std::bind_front(&Cleaner::clean_function, &cleaner));
  model.release_pages();
  std::map<std::string, int> changes = cleaner.changes();
  if (inlined > 0) changes["inline-functions"] = inlined;
  return changes;
}

std::unordered_map<std::string, Array> constants_of(const onnx_io::Model& model) {
  std::unordered_map<std::string, Array> constants;
  for (const onnx_io::StoredTensor& tensor : model.graph.initializers) {
    if (tensor.array.numeric()) constants[tensor.name] = tensor.array;
  }
  if (!model.lists_initializers()) {
    for (const onnx_io::ValueInfo& input : model.graph.inputs) constants.erase(input.name);
  }
  return constants;
}

onnx_io::NameSet pinned_names(const onnx_io::Graph& graph) {
  onnx_io::NameSet pinned;
  for (const onnx_io::ValueInfo& output : graph.outputs) pinned.insert(output.name);
  for (const onnx_io::Node& node : graph.nodes) {
    const std::vector<std::string> reads = onnx_io::reads_of(node);
    pinned.insert(reads.begin() + std::ssize(node.inputs) -
                      std::ranges::count(node.inputs, std::string_view()),
                  reads.end());
  }
  return pinned;
}

std::string add_constant(onnx_io::Model& model, onnx_io::NameSet& taken, const std::string& stem,
                         const Array& array) {
  std::string name = stem;
  while (!taken.insert(name).second) name += "_";
  model.add_initializer({.name = name, .array = array});
  return name;
}

}  // namespace tensormend
