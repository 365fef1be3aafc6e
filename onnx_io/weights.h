#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "mltp/tensor.h"
#include "onnx_io/import.h"

namespace tensormend::onnx_io {

/// Gives the float32 value of a program that depends on weights alone.
using ConstantValues = std::function<Array(const Tensor&)>;

/// When work on weights alone is done.
enum class Folding : uint8_t {
  Ahead,   ///< Now, in float64. The results are stored.
  AtLoad,  ///< Where the result is larger than its weights, the runtime does it as it loads.
};

/// Computes programs over a model's weights, on all cores, in float64, rounded once. The arithmetic
/// is done once for all the layouts in which a result is asked for.
class DerivedWeights {
 public:
  explicit DerivedWeights(const Import& import) : import_(import) {}

  Array operator()(const Tensor& constant);
  /// Lets go of the results so far. They are still shared while others hold them.
  void release() { held_.clear(); }

 private:
  Array computed(const Tensor& constant);

  const Import& import_;
  std::unordered_map<Digest, std::pair<std::weak_ptr<const void>, std::span<const std::byte>>>
      alive_;
  std::vector<Array> held_;
};

/// Small random numbers in the right shape, fixed by the program. Speed does not depend on the
/// values, and these cost far less than the true ones. Literals get their true value.
Array stand_in_values(const Tensor& constant);

}  // namespace tensormend::onnx_io
