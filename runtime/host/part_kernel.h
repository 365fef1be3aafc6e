#pragma once

#include "runtime/host/arguments.h"

namespace tensormend::host {

/// A part within one session, with its derived weights. Any number of threads may run it at once.
/// Failures are statuses, and null stands for none.
class PartKernel {
 public:
  PartKernel(const OrtApi& api, const TmGraph& graph, const TmPart& part, WorkspacePool& pool);
  ~PartKernel();
  PartKernel(const PartKernel&) = delete;
  PartKernel& operator=(const PartKernel&) = delete;

  OrtStatus* load(const OrtKernelInfo* info);
  OrtStatus* compute(OrtKernelContext* context);
  /// For the part's `question`, which needs no `load`.
  OrtStatus* answer(OrtKernelContext* context);
  /// For the part's `checkpoint`, which needs no `load`.
  OrtStatus* pass_checkpoint(OrtKernelContext* context) const { return write_flag(context, true); }

 private:
  /// What one call works with.
  struct Call {
    OrtKernelContext* context;  ///< Null while weights are derived, on the caller's thread alone.
    std::span<Argument> inputs;
    std::span<Argument> outputs;
    Workspace& workspace;
  };

  /// The weights of one program, from the time that it first runs.
  struct Derived {
    Pages weights;
    bool ready = false;
    Owned<Derived> next;
  };

  OrtStatus* write_flag(OrtKernelContext* context, bool value) const;
  OrtStatus* with_workspace(auto work);
  OrtStatus* with_inputs(OrtKernelContext* context, auto work);
  /// Takes the value for that input's weight, if it is the one that the part was compiled with.
  OrtStatus* adopt_weight(long input, const OrtValue* value);
  OrtStatus* adopt_outer_weights(OrtKernelContext* context);
  OrtStatus* weights_for(long program, Workspace& workspace, const Pages*& weights);
  /// With the first program that takes the shapes, and whose guards pass.
  OrtStatus* dispatch(const Call& call);
  [[nodiscard]] OrtStatus* pass_on(const Call& call) const;
  /// Weights are derived with the typical ones.
  static const int64_t* registers_of(const TmProgram& program, const Call& call);
  void locate(const TmProgram& program, const Call& call, const Pages& derived,
              const Pages& temporary) const;
  [[nodiscard]] OrtStatus* replay(const TmProgram& program, std::span<const TmLaunch> launches,
                                  const Call& call) const;
  OrtStatus* check_indices(const void* indices, std::span<const int64_t> sizes) const;
  [[nodiscard]] OrtStatus* run(const TmProgram& program, const Pages& derived,
                               const Call& call) const;
  /// Returns whether the number in the buffer `statistic` is under the bound.
  [[nodiscard]] bool passes_guard(long statistic, const Workspace& workspace) const;

  const OrtApi& api_;
  const TmGraph& graph_;
  const TmPart& part_;
  WorkspacePool& pool_;
  List<std::byte*> weights_;  // by input
  /// A body gets the weights of the graph around it only with each call.
  bool has_outer_weights_ = false;
  Mutex derived_mutex_;
  Derived derived_;  // by program
};

}  // namespace tensormend::host
