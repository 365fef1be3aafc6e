#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <memory>

#include "compiler/estimate.h"
#include "compiler/passes/layout.h"
#include "compiler/passes/library_calls.h"
#include "compiler/passes/row_groups.h"
#include "runtime/plan/executor.h"

namespace tensormend::native {

namespace tuner {
struct Space;
}

/// Turns kernels, given by their symbols, into the code of a plan.
using Link = std::function<std::string(const std::map<std::string, Kernel>&)>;

/// All that the compiler, the tuner and the search know of a target on one device. It runs nothing
/// on that device, and several threads may use it at once. backends.h makes them.
struct Backend {
  std::string target;
  Device device;
  std::string architecture;
  int threads = 1;
  std::string compiler;  ///< Its name and version.
  std::string build;     ///< All but the device that a plan's speed depends on.

  // Lowering.

  /// Some schedules of a nest, the likeliest to be fastest first. Its accesses are offsets, but for
  /// those of packable constants, which will lie in the order of the loops.
  std::function<std::vector<Nest>(const Nest&, std::span<const Value>)> schedules;
  /// The loops of a scheduled nest, in the order in which its constants are to be packed.
  std::function<std::vector<Loop>(const Nest&)> packing_order = &Nest::loops;
  /// Last touches to a scheduled nest, once its constants are packed.
  std::function<void(Nest&, std::span<const Value>)> finish = [](Nest&, std::span<const Value>) {};
  /// Last touches to a kernel. It may add parameters that are `per_thread`, and no buffers.
  std::function<void(Kernel&)> finish_kernel = [](Kernel&) {};
  /// Gives a call its grid, or the extents of its tasks.
  std::function<void(KernelCall&, const Kernel&)> set_grid = [](KernelCall&, const Kernel&) {};
  /// The numbers of rows to try in a row group's block, the likeliest first; zero for no blocks. It
  /// gets the rows, the bytes between the stages for each row, and the bytes of the weights.
  std::function<Shape(int64_t rows, double row_bytes, double weight_bytes)> block_sizes =
      [](int64_t, double, double) { return Shape{0}; };
  /// The same for a stage graph, from the floats between its stages. Without it there are none.
  std::function<Shape(const RowGroup&, double between)> stage_graph_sizes;
  double block_bytes = HUGE_VAL;   ///< See `in_blocks`.
  double cached_bytes = HUGE_VAL;  ///< See `find_row_groups`.
  LayoutRules layouts;
  Library library;
  std::shared_ptr<const tuner::Space> space;
  bool float64 = false;  ///< See `Kernel`.

  // Assembly.

  /// Lowers the kernels that derive weights at load. Without one, plans store what is derived.
  std::shared_ptr<const Backend> deriver;
  Link link;  ///< It leaves each kernel's object code in the database.
  /// For a CPU: the object code of kernels, and a kernel library of such code and its tables.
  std::function<std::vector<std::string>(const std::map<std::string, Kernel>&)> compile;
  std::function<std::string(std::span<const std::string>, std::span<const std::string>)>
      link_with_host;
  /// Throws InputError if the device cannot run a plan.
  std::function<void(const Plan&)> check = [](const Plan&) {};
  bool falls_back = false;  ///< ONNX Runtime can run what has no kernel.

  // The search. See `TargetTraits`.

  Rates rates;
  double promising = 1;
  std::vector<std::string> futile_families;
  bool evicts = false;  ///< It can time with cold weights.
};

}  // namespace tensormend::native
