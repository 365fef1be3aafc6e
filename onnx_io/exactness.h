#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace tensormend::onnx_io {

/// The properties of a value that a later sensitive operator relies on. See sensitivity.h.
struct Sensitivity {
  bool sign = false;     ///< A non-negative element must stay non-negative.
  bool zero = false;     ///< An exact zero must stay zero.
  bool integer = false;  ///< An element that the original computes exactly must stay exact.

  bool operator==(const Sensitivity&) const = default;
  [[nodiscard]] bool any() const { return sign || zero || integer; }
  void merge(const Sensitivity& other) {
    *this = {sign || other.sign, zero || other.zero, integer || other.integer};
  }
};

/// By value name. A value without an entry has no sensitive reader.
using Sensitivities = std::unordered_map<std::string, Sensitivity>;

/// Which rewrites may compute a value.
enum class Exactness : uint8_t {
  Tolerance,  ///< Any rewrite within the tolerance.
  Isolated,   ///< Only mutants that do not mix positions.
  Exact       ///< None: the node keeps its own arithmetic.
};

}  // namespace tensormend::onnx_io
