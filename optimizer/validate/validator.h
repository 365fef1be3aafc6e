#pragma once

#include <map>
#include <optional>
#include <string>

#include "onnx_io/weights.h"
#include "optimizer/context.h"
#include "optimizer/measure/measurer.h"
#include "optimizer/selection/selection.h"

namespace tensormend {

/// How a candidate stands to its incumbent.
enum class Pace : uint8_t {
  Slower,
  Level,
  Ahead,  ///< By more than the race's noise.
  Faster  ///< And by more than two sessions of one model may differ.
};

struct Judgement {
  [[nodiscard]] bool close_enough() const { return fault.empty(); }

  std::string fault;    ///< The end of a sentence about the model, as "has an error of 1e-3".
  std::string failure;  ///< ONNX Runtime's message, if the fault is that it does not run.
  Distance error;
  std::optional<Race> race;
  Pace pace = Pace::Level;
};

/// The error that a candidate may have.
enum class Allowance : uint8_t {
  Rewrites,  ///< Less than the tolerance, since other inputs round differently.
  Plan,      ///< Up to all of it, if the model rounds as badly on ONNX Runtime.
  Original,  ///< As a plan's, and what ONNX Runtime gives with its optimizations on is right too.
  Cleanups   ///< What ONNX Runtime's own fusions add is not held against it.
};

/// A heat ends once it is decided. A final goes on until its figure is good enough to report.
enum class Stakes : uint8_t { Heat, Final };

/// Holds candidates to the original. Nothing else says what is close enough, or faster.
class Validator {
 public:
  /// Runs the original, which must outlive this. Failing to is no error: see `obstacle`. Throws
  /// InputError if the user's data gives no finite value to compare.
  Validator(const onnx_io::Model& original, TestInputs inputs, Measurer& measurer,
            const Context& context);

  /// Why whole models cannot be checked or cannot be timed. Empty if they can be both.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  [[nodiscard]] bool can_run() const { return obstacle_.empty(); }
  /// Whether there are outputs to compare with, at least with the runtime's optimizations off.
  [[nodiscard]] bool can_check() const { return check_.has_value(); }
  /// Whether the runtime refuses the original or its test data. A run that is too slow, or gives
  /// nothing finite, is no refusal.
  [[nodiscard]] bool refused() const { return refused_; }
  /// ONNX Runtime's optimizer takes quadratic time, so a very long graph is timed only to judge
  /// mutants.
  [[nodiscard]] bool quick_to_load() const;
  [[nodiscard]] bool can_time() const { return can_run() && quick_to_load(); }
  /// Strings, sequences and maps are not compared.
  [[nodiscard]] bool sees_all_outputs() const;
  /// Whether the original, with the runtime's optimizations on, would pass as a plan.
  [[nodiscard]] bool passes_as_deployed() const;
  /// Whether a further candidate can be built, checked and raced before the last one must be.
  [[nodiscard]] bool has_time_for_another() const;
  /// The first sample's, on which models are timed.
  [[nodiscard]] const Feed& feed() const { return reference_.feed; }
  [[nodiscard]] double original_ms() const { return 1e3 * run_seconds_; }
  /// On ONNX Runtime.
  Candidate& original() { return original_; }

  /// From now on candidates are checked on these too, which may have other shapes.
  void add_feeds(std::span<const Feed> feeds);

  /// The first nodes of an ill-conditioned model, which ONNX Runtime must go on running. If there
  /// are any, what it gives with its optimizations on is right too from now on.
  size_t nodes_to_leave_alone(const onnx_io::Import& import);

  /// One that is close enough races `incumbent`, if that is given. A close call is raced again, for
  /// longer.
  Judgement judge(Candidate& candidate, Candidate* incumbent, Allowance allowance, Stakes stakes);
  /// The check alone, on this machine, whatever the measurer is.
  bool passes_here(Candidate candidate);
  /// The same for a candidate without rewrites, where one sample that it gets right is enough.
  bool agrees_here(Candidate candidate, Allowance allowance = Allowance::Plan);
  /// Of clean-ups, with the runtime's optimizations off. A dynamic model also runs at a second
  /// shape, and one that cannot run is checked in its changed parts.
  Judgement judge_cleanups(const onnx_io::Model& before, const onnx_io::Model& after);
  /// At a mutant's own output, since the model's can hide an error. Infinite if it cannot run, is
  /// not permitted, mixes batch items, or `mixes_unlike_weights`.
  double rounding_error(const onnx_io::Import& import, const Replacement& mutant,
                        onnx_io::DerivedWeights& weights);
  [[nodiscard]] bool rounds_well(double error) const { return error <= allowed_; }

 private:
  /// With all its samples, which cost nothing until there is something to check.
  OutputCheck& check();
  [[nodiscard]] double allowed(Allowance allowance) const;
  bool passes_all_samples(Candidate& candidate, Allowance allowance);
  Distance error_unoptimized(const onnx_io::Model& model, OutputCheck& check) const;
  [[nodiscard]] Distance error_at_other_shapes(const onnx_io::Model& model) const;

  const onnx_io::Model& model_;
  TestInputs inputs_;
  Measurer& measurer_;
  Context context_;
  double allowed_;
  std::string obstacle_;
  bool refused_ = false;
  bool has_all_samples_ = false;
  bool ill_conditioned_ = false;
  double load_seconds_ = 0;
  double run_seconds_ = 0;
  Reference reference_;
  std::optional<OutputCheck> check_;
  Candidate original_;
  std::map<Digest, double> rounding_errors_;
};

}  // namespace tensormend
