#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.h"
#include "mutant_generator/generator.h"
#include "optimizer/extract/extract.h"

namespace tensormend {

struct TextRule;

enum class Strategy : uint8_t { Saturation, TreeSearch };

/// One size of a model's inputs, as shapes or as real data.
struct Sizes {
  std::map<std::string, Shape> input_shapes;
  std::map<std::string, Array> inputs;
};

struct Options {
  double time_limit = 165;  ///< In seconds, for all of the work.
  double tolerance = 1e-4;  ///< See `Distance::within`.
  /// Names of clean-ups, rules and mutant families to leave out, or "partial" for all that need a
  /// correction.
  std::vector<std::string> skip;
  uint64_t seed = 0;
  /// Used beside the built-in ones. Each instance is proved, so a wrong rule does no harm.
  std::vector<std::shared_ptr<const TextRule>> rules;

  /// The shapes to tune for. The model stays dynamic, unless `fix_shapes` makes these its own.
  std::map<std::string, Shape> input_shapes;
  bool fix_shapes = false;
  std::map<std::string, Array> inputs;  ///< Real data for the check and the race.
  std::vector<Sizes> more_sizes;  ///< After the first, which `input_shapes` and `inputs` give.
  /// Whole feeds at which a dynamic model is surveyed and checked, in place of guessed sizes.
  std::vector<std::map<std::string, Array>> other_feeds;

  /// The name of a mask among the inputs. Where it is 0 nothing reads the outputs' rows, which may
  /// then be zeros.
  std::string unread_padding;

  double max_growth = std::numeric_limits<double>::infinity();  ///< Of the file, as a factor.
  bool compact = false;  ///< Leave weight transforms for the runtime to fold as it loads.

  Strategy strategy = Strategy::Saturation;  ///< How the e-graph grows.
  size_t node_limit = 20'000;                ///< On the e-nodes that it gains.
  Extractor extractor = Extractor::Ilp;

  /// Fills `Report::layers`, which may take a tenth of the time limit on top.
  bool time_layers = false;
  /// Adds sizes around the first to `Report::sizes`, which may take a twentieth more.
  bool time_sizes = false;

  /// These options, with `sizes` as their only size.
  [[nodiscard]] Options at(const Sizes& sizes) const {
    Options options = *this;
    options.input_shapes = sizes.input_shapes;
    options.inputs = sizes.inputs;
    options.more_sizes.clear();
    options.other_feeds.clear();
    return options;
  }

  /// How many steps in a row the search tries. Each 4.5 minutes of the limit buy two more.
  [[nodiscard]] int depth() const {
    return kDefaultDepth + 2 * static_cast<int>(std::min(time_limit / 270, 2.0));
  }

  [[nodiscard]] bool skips(std::string_view name) const {
    return std::ranges::contains(skip, name);
  }
};

/// How long work shows itself. The library prints nothing.
struct Observer {
  /// What is being done, and the share of all work that is done.
  std::function<void(const std::string&, double)> progress = [](const std::string&, double) {};
  std::function<void(const std::string&)> detail = [](const std::string&) {};
};

}  // namespace tensormend
