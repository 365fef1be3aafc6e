#pragma once

#include "onnx_io/import.h"

namespace tensormend {

/// The values to look at in a run.
struct Watched {
  std::vector<std::string> for_type;
  std::vector<std::string> for_elements;
};

/// The model with other outputs. For a type they are the shape and an empty tensor of its elements,
/// since the values themselves may not all fit in memory.
onnx_io::Model probe_for(onnx_io::Model model, const Watched& watched);

/// What the outputs of that model show. Large values are left out.
onnx_io::Observed read_probe(const Watched& watched, std::span<const Array> outputs);

}  // namespace tensormend
