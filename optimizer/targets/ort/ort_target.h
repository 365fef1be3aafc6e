#pragma once

#include "optimizer/context.h"
#include "optimizer/target.h"

namespace tensormend {

/// A standard ONNX model, for ONNX Runtime. A dynamic one is searched at the shapes that the user
/// has chosen, and stays dynamic behind a guard.
class OrtTarget final : public Target {
 public:
  explicit OrtTarget(const Context& context) : context_(context) {}

  [[nodiscard]] Source accept(onnx_io::Model model) const override;
  Imported import(const Source& source, const onnx_io::Model& cleaned,
                  Validator& validator) const override;
  Candidate build(const Imported& imported, const Selection& selection,
                  onnx_io::DerivedWeights& weights) const override;
  Delivery deliver(const Prepared& prepared, Finalist finalist, onnx_io::DerivedWeights& weights,
                   Validator& validator) const override;

 private:
  Context context_;
};

TargetTraits ort_traits(const OnnxRuntime& runtime);

/// One if the model has initializers that its caller may override, or else none.
std::vector<std::string> notes_on_overridable_weights(const onnx_io::Model& model);

}  // namespace tensormend
