#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/plan/executor.h"

namespace tensormend::native {

/// A plan that is ready to run, with an arena of its own.
///
///     PlanSession session(read_plan("model.plan"));
///     session.set_input("x", Array::of({1, 4}, {1, 2, 3, 4}));
///     session.run();
///     const Array y = session.output(0);
///
/// A session is for one thread at a time. Sessions of one plan may run at once. On a CPU they
/// share its weights.
class PlanSession {
 public:
  /// Throws InputError if the plan is for another kind of processor or GPU, and SystemError if a
  /// GPU is missing or full. `ort_library` is as in `OnnxRuntime::Settings`, and is loaded only if
  /// a launch needs it.
  explicit PlanSession(Plan plan, const std::filesystem::path& ort_library = {});
  PlanSession(PlanSession&&) noexcept;
  PlanSession& operator=(PlanSession&&) noexcept;
  ~PlanSession();

  [[nodiscard]] const Plan& plan() const;

  /// Copies the data, which stays until it is set again. Throws InputError if the plan has no such
  /// input, or wants another type, or is for one shape and wants another. An optional input sends
  /// all runs down the plain path.
  void set_input(std::string_view name, const Array& data);
  /// The memory of the plan's i-th input, to fill without a copy. It counts as set. It has the
  /// shape that was last set, and lasts until another is.
  std::span<std::byte> input(size_t i);
  /// The inputs that need not be given: initializers that the model lets its caller override.
  [[nodiscard]] std::span<const Port> optional_inputs() const;
  /// Makes it as if none of those had been set.
  void restore_defaults();

  /// Generated kernels allocate nothing, unless the shapes have changed. The plain path is loaded
  /// when it is first taken. Throws InputError if an input was never set, or an index is outside
  /// its table.
  void run();
  /// The milliseconds of a run on the device. Nothing is copied to or from a GPU.
  double time(Weights weights = Weights::Warm);
  /// The same for some launches alone. It adds the milliseconds of each to its entry of `ms`.
  void run_timed(std::span<const size_t> launches, std::span<double> ms,
                 Weights weights = Weights::Warm);

  /// Where it has had to run something else than the plan says, so far. Each is a sentence.
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// The plan's i-th output. Its bytes are the session's, so the next run changes them.
  [[nodiscard]] Array output(size_t i) const;

 private:
  void set_defaults();

  struct State;
  std::unique_ptr<State> state_;
};

/// For timing, where values do not matter.
PlanSession session_on_zeros(Plan plan, const std::filesystem::path& ort_library = {});

/// Each launch's median milliseconds over some runs.
std::vector<double> profile(PlanSession& session, int runs);

}  // namespace tensormend::native
