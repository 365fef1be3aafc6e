#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "onnx_io/import.h"
#include "optimizer/equivalence/alignment.h"
#include "optimizer/reference/test_inputs.h"
#include "runtime/ort/session.h"

namespace tensormend {

/// One of the two files that `verify` compares: a model, or a program in the text form.
struct Side {
  static Side load(const std::filesystem::path& path, const Options& options);

  /// With `by_value`, a model's weights are known by their bits, and its opaque operators by their
  /// attributes. Otherwise they go by their text form. The result refers to this side.
  [[nodiscard]] Comparand comparand(bool by_value) const;

  std::optional<onnx_io::Model> as_read;  ///< Without the shapes that the options choose.
  std::optional<onnx_io::Import> import;
  std::vector<Tensor> outputs;
  std::unordered_map<Digest, std::string> names;
};

using Sides = std::array<Side, 2>;

/// Both sides on the same data: the outputs, and then the ends of `parts`. Throws a
/// std::runtime_error that says why if they cannot be run.
std::array<std::vector<Array>, 2> run_both(const Sides& sides, std::span<const Part> parts,
                                           const std::function<OnnxRuntime()>& runtime,
                                           const TestInputs& inputs, double seconds);

}  // namespace tensormend
