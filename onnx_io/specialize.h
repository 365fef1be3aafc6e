#pragma once

#include <map>
#include <string>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

using InputShapes = std::map<std::string, Shape>;

/// The model with static shapes for some inputs, and for the outputs whose shapes then follow.
Model with_input_shapes(Model model, const InputShapes& shapes);

/// Where a weight goes that both branches of a guard read.
enum class SharedWeights : uint8_t {
  Outside,
  InEachBranch,
};

/// A model with the interface of `general`, that runs `tuned` if the inputs have the shapes
/// `shapes`, and `general` otherwise. A mutant is proved at one shape, and must never run at
/// another.
Model guarded(const Model& general, const Model& tuned, const InputShapes& shapes,
              SharedWeights placement);

}  // namespace tensormend::onnx_io
