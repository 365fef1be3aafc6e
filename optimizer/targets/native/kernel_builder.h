#pragma once

#include "compiler/backend.h"
#include "compiler/deployment.h"
#include "compiler/library/package.h"
#include "optimizer/target.h"
#include "optimizer/targets/native/tuning.h"
#include "optimizer/validate/validator.h"

namespace tensormend::native {

/// Where kernels are built and measured.
struct Toolchain {
  const Deployment& deployment;
  const Backend& backend;
  Measurer& measurer;
  const Context& context;
};

/// A plan or a library, and what the validator has said of it.
struct Attempt {
  Candidate candidate;
  Selection selection;
  Plan core;  ///< The plan itself, or a library's kernels as one plan on stand-in weights.
  std::vector<LibraryVersion> versions;  ///< Of a library's code.
  bool has_kernels = true;               ///< Or else ONNX Runtime runs the original.
  std::string objection;                 ///< To the rewrites that it lacks.
  int tuned_kernels = 0;
  Judgement judged;
};

/// Finds the kernels of one model that measure fastest. Its two kinds wrap them as a plan and as a
/// library. It refers to its arguments.
class KernelBuilder : protected Toolchain {
 public:
  KernelBuilder(const Toolchain& toolchain, const Prepared& prepared,
                onnx_io::DerivedWeights& weights, Validator& validator);
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;
  virtual ~KernelBuilder() = default;

  /// One for each selection. All their variants are timed in one batch.
  std::vector<Attempt> built(const std::vector<Selection>& selections, Variants variants,
                             bool with_traces = true);
  Attempt built_one(const Selection& selection, Variants variants, bool with_traces = true);
  /// Kernels that each win alone may lose together, so the tuned ones must not lose as a whole.
  Attempt fastest(const Selection& selection);
  /// Runs the tuner if it is asked for, after which a runner-up may beat the decision's selection.
  Attempt best_of(const Decision& decision);

  /// Leaves to ONNX Runtime what is not worth a kernel, and gives the rest of the decision.
  virtual Decision narrowed(Decision decision) { return decision; }
  /// Another import of the model, with its default kernels.
  [[nodiscard]] virtual Candidate draft(const onnx_io::Import& other) const = 0;
  virtual Attempt without_kernels() = 0;
  /// Of an attempt that has passed. It adds to the facts.
  virtual Artifact finished(Attempt attempt, Report& facts) = 0;

  onnx_io::Import import;  ///< Less the nodes that are left to ONNX Runtime.
  TuningReport tuning_report;
  std::vector<std::string> notes;

 protected:
  /// The graph of all kernels, lowered, with the variant that each task gets.
  struct Choice {
    LoweredModule lowered;
    std::vector<size_t> picks;
    /// Lowers another graph, so that like tasks have the same variants.
    std::function<LoweredModule(Graph)> lower_alike;
  };

  [[nodiscard]] virtual Graph graph_with(const Selection& selection) const = 0;
  virtual Attempt wrapped(const Choice& choice, const Selection& selection) = 0;

  const Prepared& prepared;
  onnx_io::DerivedWeights& weights;
  Validator& validator;

 private:
  [[nodiscard]] Pace pace_of(Attempt& challenger, Attempt& incumbent, Allowance allowance) const;
  /// Tunes the kernels of the selection and of its runners-up. Returns it with the runners-up whose
  /// kernels then take less time than those that they would replace, if there are any.
  std::optional<Selection> tune(const Decision& decision);

  Tuning tuning_;
};

}  // namespace tensormend::native
