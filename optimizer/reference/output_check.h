#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "optimizer/reference/reference.h"
#include "runtime/measure/distance.h"

namespace tensormend {

inline constexpr std::array kTypicalKinds{Floats::Pixels, Floats::Offset, Floats::Silence,
                                          Floats::Smooth};

/// What a model gives on several kinds of data, to hold a rewritten one against.
class OutputCheck {
 public:
  using Run = std::function<std::vector<Array>(const Feed&)>;

  /// The model and the runtime must outlive it. `allowed` is the error that needs no second
  /// opinion.
  OutputCheck(const onnx_io::Model& model, const OnnxRuntime& runtime, Reference first,
              double allowed);

  [[nodiscard]] const Reference& first() const { return samples_.front().reference; }

  /// Adds floats of each of `kinds`, and wider ranges of integers, at the shapes of `inputs`. A
  /// sample counts if the model runs on it by the deadline and gives finite values.
  void add_samples(const TestInputs& inputs, const Deadline& deadline,
                   std::span<const Floats> kinds = kTypicalKinds);

  /// Adds these feeds, on the same terms.
  void add_feeds(std::span<const Feed> feeds, const Deadline& deadline);

  /// Whether what ONNX Runtime gives with its optimizations on is right too. That always holds
  /// for a model which rounds in coarse steps, since each fusion moves its results.
  void accept_deployed(bool accept);

  /// The largest over the samples, which are run in order. Where float32 ONNX Runtime is itself the
  /// less exact side, it is the distance from a run with float64 sums. The samples that pass a
  /// `RoundingCheck` together count as right.
  Distance error_of(const Run& run);

 private:
  struct Sample {
    Reference reference;
    /// The data has driven a tanh or a softmax into steps. The few elements on their edges can be
    /// off by any amount, so the 2-norm alone counts.
    bool saturated = false;
    /// How far the outputs move when the inputs' last digits do. No rewrite is to blame for that.
    std::optional<double> sensitivity;
    std::optional<std::vector<Array>> second_opinion;
    std::optional<std::vector<Array>> unrounded;  ///< Empty if there is no such result.
    std::vector<Array> unsaturated;               ///< See `with_float_products`.
  };

  [[nodiscard]] double sensitivity_at(const Reference& reference) const;
  void run_unrounded();
  /// Empty if there is none.
  [[nodiscard]] std::vector<Array> second_opinion_on(const Feed& feed) const;

  const onnx_io::Model& model_;
  const OnnxRuntime& runtime_;
  double allowed_;
  double seconds_for_samples_ = 0;
  bool accepts_deployed_ = false;
  std::vector<Sample> samples_;
};

}  // namespace tensormend
