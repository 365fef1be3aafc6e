#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "optimizer/options.h"
#include "runtime/ort/session.h"

namespace tensormend {

struct Comparison {
  /// *Equal* is proved. *Close* is within the tolerance in floating point, on random data.
  enum class Kind : uint8_t { Equal, Close, Differs, Undecided };

  Kind kind = Kind::Undecided;
  std::vector<std::string> findings;  ///< Sentences that say how it is known, or where they differ.
};

std::string_view format_as(Comparison::Kind kind);

/// Compares two files, each an ONNX model or a program in the text form.
///
/// Their non-linear operators are matched, and the linear parts between those are proved.
/// Initializers with identical bits are the same weight. Where a part has no proof, as when its
/// weights are derived and rounded, both are run; models on `runtime()`, and through each branch.
/// No run overrules the refutation of two linear programs with the same weights.
Comparison compare_files(const std::filesystem::path& a, const std::filesystem::path& b,
                         const std::function<OnnxRuntime()>& runtime, const Options& options);

/// Why one model cannot stand in for the other, or nothing.
std::optional<std::string> interface_mismatch(const onnx_io::Model& a, const onnx_io::Model& b);

}  // namespace tensormend
