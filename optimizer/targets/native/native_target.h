#pragma once

#include "compiler/backend.h"
#include "compiler/deployment.h"
#include "optimizer/context.h"
#include "optimizer/measure/measurer.h"
#include "optimizer/target.h"

namespace tensormend {

/// What generated kernels are delivered in: a plan, or a `ModelWithLibrary`.
enum class Wrapping : uint8_t { Plan, Library };

/// Generated kernels. It refers to its arguments.
class NativeTarget final : public Target {
 public:
  NativeTarget(const native::Deployment& deployment, const native::Backend& backend,
               Measurer& measurer, const Context& context, Wrapping wrapping = Wrapping::Plan);

  [[nodiscard]] Source accept(onnx_io::Model model) const override;
  Imported import(const Source& source, const onnx_io::Model& cleaned,
                  Validator& validator) const override;
  Candidate build(const Imported& imported, const Selection& selection,
                  onnx_io::DerivedWeights& weights) const override;
  Delivery deliver(const Prepared& prepared, Finalist finalist, onnx_io::DerivedWeights& weights,
                   Validator& validator) const override;

 private:
  /// Leaves to ONNX Runtime what kernels would run badly, and proves what the others need.
  void share_with_ort(Imported& imported) const;
  /// Compiles the kernels of the model as it is, and for another machine checks them here.
  void try_plain_kernels(Imported& imported, Validator& validator) const;
  const native::Deployment& deployment_;
  const native::Backend& backend_;
  Measurer& measurer_;
  Context context_;
  Wrapping wrapping_;
};

/// `NativeTarget::accept`, which needs no device.
Source accept_for_kernels(onnx_io::Model model, const Context& context, Wrapping wrapping,
                          bool one_shape);

}  // namespace tensormend
