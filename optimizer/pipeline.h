#pragma once

#include "optimizer/context.h"
#include "optimizer/measure/measurer.h"
#include "optimizer/target.h"

namespace tensormend {

struct Outcome {
  Artifact artifact;
  Report report;
};

/// All of `optimize` and `compile`. Throws `Waiting` if the measurer does.
Outcome run_pipeline(onnx_io::Model model, const Target& target, Measurer& measurer,
                     const Context& context);

}  // namespace tensormend
