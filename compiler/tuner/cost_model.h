#pragma once

#include <memory>

#include "compiler/tuner/features.h"

namespace tensormend::native::tuner {

/// A measured candidate. Its score is its kernel's best time over its own, and zero if it failed.
struct Example {
  Features features;
  float score = 0;
};

/// Boosted trees, by XGBoost, that guess a candidate's score.
class CostModel {
 public:
  /// Without examples it scores all alike.
  explicit CostModel(std::span<const Example> examples = {});

  [[nodiscard]] bool trained() const { return booster_ != nullptr; }
  [[nodiscard]] std::vector<float> scores(std::span<const Features> candidates) const;

 private:
  std::shared_ptr<void> booster_;
};

}  // namespace tensormend::native::tuner
