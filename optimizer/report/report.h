#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/egraph/saturate.h"
#include "optimizer/report/rewrite.h"
#include "runtime/measure/distance.h"
#include "runtime/measure/race.h"

namespace tensormend {

/// A stretch of a model, or a launch of a plan, with its time within a whole run.
struct Layer {
  std::string name;
  std::string operators;
  double ms = 0;
};

/// The original against the result, at one size of a dynamic model.
struct SizeRace {
  std::map<std::string, Shape> input_shapes;  ///< Of the dynamic inputs.
  bool named = false;                         ///< By the user.
  Race race;
};

struct TuningReport {
  double seconds = 0;
  size_t measurements = 0;  ///< In this run.
  size_t failures = 0;      ///< Of those: no code, other values, a crash or a hang.
  int kernels = 0;          ///< The plan's launches that have a tuned schedule, from any run.
};

struct LibraryReport {
  int parts = 0;
  size_t bytes = 0;
  std::vector<std::string> architectures;  ///< For which it has code.
  std::string file;                        ///< Once it is written.
};

/// Of the kernels, be they in a plan or in a library.
struct PlanReport {
  std::string architecture;
  std::string compiler;
  size_t arena_bytes = 0;
  int kernels = 0;  ///< Launches of generated code.
  int library_calls = 0;
  double multiply_adds = 0;
  std::map<std::string, int> fallback_operators;  ///< Those that ONNX Runtime runs.
  std::optional<double> fallback_share = 0;  ///< Of the plan's time. Empty if it could not be run.
  std::string target = "cpu";
  bool tf32 = false;
  bool measured = true;
  /// Another machine measured it, so its race is against the plan without rewrites.
  bool remote = false;
  size_t weight_bytes = 0;  ///< In memory, once they are transformed and packed.
  std::optional<LibraryReport> library;
};

inline constexpr std::string_view kVacuousNote =
    "On the test data an output has no finite value; --input gives real data.";

/// What `optimize` or `compile` did. docs/reports.md describes the JSON form.
struct Report {
  static constexpr int kVersion = 1;

  std::vector<Rewrite> rewrites;
  std::map<std::string, int> rules;  ///< How many operators of the result each exact rule made.
  std::vector<Withdrawal> withdrawn;
  std::vector<std::string> notes;  ///< What the user should know, such as why nothing was tried.
  std::optional<StopReason> stop_reason;  ///< Empty if there was no search.

  std::optional<Race> race;  ///< The original against the result. Empty if it could not be run.
  Distance error;

  std::string runtime_version;
  int threads = 0;
  std::string hardware;
  size_t bytes_before = 0;
  size_t bytes_after = 0;
  double seconds = 0;
  std::vector<std::pair<std::string, double>> phases;  ///< The seconds of each.

  std::string provider = "cpu";
  bool checked = false;                 ///< Whether the result was run against the original.
  std::map<std::string, int> cleanups;  ///< The changes that each made.
  std::map<std::string, int> operators_before;
  std::map<std::string, int> operators_after;
  /// The input shapes at which the rewrites run. Empty if the model needs no guard.
  std::map<std::string, Shape> guarded_shapes;
  size_t e_nodes = 0;         ///< That the e-graph gained.
  double extraction_gap = 0;  ///< The share of the result's price that a better choice might save.
  std::optional<PlanReport> plan;
  TuningReport tuning;
  /// Of the original and of the result, if `Options::time_layers` asks for them. For two models the
  /// lists have the same names.
  std::array<std::vector<Layer>, 2> layers;
  std::vector<SizeRace> sizes;  ///< The first is that of `race`. See `race_at_sizes`.
};

/// As in `x:1,3,224,224`. Of inputs that have the same shape only the first is named.
std::string describe_size(const std::map<std::string, Shape>& input_shapes);

std::string_view stop_reason_of(const Report& report);

std::string to_json(const Report& report);

}  // namespace tensormend
