#pragma once

#include "optimizer/targets/native/kernel_builder.h"

namespace tensormend::native {

/// See `Target::build`. It has no plain path.
Candidate draft_plan(const Backend& backend, const onnx_io::Import& import,
                     std::span<const NamedTensor> values, onnx_io::DerivedWeights& weights);

class PlanBuilder final : public KernelBuilder {
 public:
  using KernelBuilder::KernelBuilder;

  [[nodiscard]] Candidate draft(const onnx_io::Import& other) const override;
  Attempt without_kernels() override;
  /// Adds the plain path.
  Artifact finished(Attempt attempt, Report& facts) override;

 private:
  [[nodiscard]] Graph graph_with(const Selection& selection) const override;
  Attempt wrapped(const Choice& choice, const Selection& selection) override;
  Plan without_rewrites();
};

}  // namespace tensormend::native
