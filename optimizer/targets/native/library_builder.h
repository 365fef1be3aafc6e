#pragma once

#include "compiler/library/package.h"
#include "optimizer/targets/native/kernel_builder.h"

namespace tensormend::native {

/// Its attempts are complete: what is checked and raced is what gets written.
class LibraryBuilder final : public KernelBuilder {
 public:
  using KernelBuilder::KernelBuilder;

  Decision narrowed(Decision decision) override;
  [[nodiscard]] Candidate draft(const onnx_io::Import& other) const override;
  Attempt without_kernels() override;
  Artifact finished(Attempt attempt, Report& facts) override;

 private:
  using Parts = std::span<const onnx_io::Part>;

  [[nodiscard]] Graph graph_with(const Selection& selection) const override;
  Attempt wrapped(const Choice& choice, const Selection& selection) override;
  /// Gives each part that watches its data a plain path. False if those fail their check.
  bool add_plain_paths(LibraryVersion& version, Parts parts);
  /// With default kernels, for a processor that has less than this one. Empty if it fails its
  /// check, or is not compiled in time.
  std::optional<LibraryVersion> version_for(const Backend& lesser, Parts parts,
                                            const Selection& selection);
  /// For each vector unit from AVX2 up that the best one includes.
  [[nodiscard]] std::vector<Backend> lesser_backends() const;

  std::vector<Backend> lesser_ = lesser_backends();
};

}  // namespace tensormend::native
