#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensormend {

/// One of ONNX Runtime's kernels in one run. It may stand for several nodes of the model, or none.
struct KernelTime {
  std::string name;  ///< Mostly made from the name of a node or of its output.
  std::string op_type;
  double ms = 0;
};

/// For each run in the JSON of ONNX Runtime's profiler, its kernels in order. Those of a subgraph
/// stand in the place of their node. Throws OrtError for any other text.
std::vector<std::vector<KernelTime>> parse_profile(std::string_view text);

}  // namespace tensormend
