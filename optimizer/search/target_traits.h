#pragma once

#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "onnx_io/import.h"
#include "optimizer/measure/candidate.h"
#include "runtime/plan/executor.h"

namespace tensormend {

/// What the search needs to know of a target, for one model.
struct TargetTraits {
  std::string build;  ///< The runtime and its threads, as the database knows them.
  std::string device;
  native::Weights weights = native::Weights::Warm;  ///< How probes are timed.

  bool copies_views = true;     ///< Each is a pass over memory, so cancelling them pays.
  bool blocks_channels = true;  ///< Images stay in a blocked layout between convolutions.
  bool times_cold_weights = false;
  bool all_sizes = false;  ///< Rewrites must hold for those, as no rule's instance is proved to.
  /// Mutant families that only reach a better kernel of some other runtime.
  std::vector<std::string> futile_families;

  /// A program's time on a nominal machine. See estimate.h.
  std::function<double(const Tensor&)> estimate;
  /// A mutant is raced only if its estimate is under this share of its piece's.
  double promising = 1;
  /// The factor by which estimates may get the ratio of two mutants wrong.
  double spread = 1.25;
  /// The share of the whole model's time that a race must be able to save.
  double least_saving = 0.0025;
  double seconds_to_race = 0.5;  ///< For a piece that were the whole model.
  size_t kept = 3;               ///< Of the fastest mutants of a piece.
  int rounds = 3;                ///< Of races among mutants.
  int pricing_rounds = 6;        ///< Of times for the operators that an extraction has picked.
  /// The shares of its piece's time that a mutant must save. Each gives a selection, and the
  /// likeliest comes first.
  std::vector<double> margins{0.04};
  double max_bytes = std::numeric_limits<double>::infinity();  ///< Of the result's file.

  /// Some nodes of the model alone, and a program on stand-in weights, in the place of some nodes
  /// if they are given. Several threads may call them at once.
  std::function<Artifact(const onnx_io::Import&, std::span<const size_t> nodes)> excerpt;
  std::function<Artifact(const onnx_io::Import&, const Tensor&, std::span<const size_t> nodes)>
      stand_in;
};

}  // namespace tensormend
