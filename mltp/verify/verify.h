#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "mltp/box.h"
#include "mltp/demand.h"
#include "mltp/tensor.h"

namespace tensormend {

struct Verdict {
  enum class Kind : uint8_t { Equal, Differs, Undecided };

  Kind kind = Kind::Undecided;
  /// Disjoint, and they hold every wrong position. Empty if the two differ in shape.
  std::vector<Box> wrong;
  Position witness;    ///< A position at which the two certainly differ.
  std::string reason;  ///< Why the pair is undecided, or how the shapes differ.

  int64_t boxes = 0;    ///< Into how many the output was cut.
  int64_t samples = 0;  ///< Positions evaluated.
  /// Bounds the chance that a position outside `wrong` differs after all.
  double failure_bound = 0;

  [[nodiscard]] bool equal() const { return kind == Kind::Equal; }
  /// Makes this the verdict on a further pair too: the first that is not equal, or else their sum.
  void add(const Verdict& next);
};

struct VerifyOptions {
  uint64_t seed = 0;
  /// For each of the two programs. The default is some seconds and some hundred megabytes.
  Budget budget{.operations = 2e10, .elements = 1 << 24};
};

/// Decides whether two MLTPs are the same polynomials, and if not, where they differ. Variables are
/// matched by name. docs/method.md gives the argument.
Verdict verify(const Tensor& a, const Tensor& b, const VerifyOptions& options = {});

}  // namespace tensormend
