#pragma once

#include "compiler/frontend/operator_site.h"

namespace tensormend::native {

/// Integers that stand for `(q - zero) * scale`, by the names of those three. An absent one has
/// none.
struct Quantized {
  std::string name;
  std::string scale;
  std::string zero;
  int64_t axis = 1;   ///< Along which parameters vary, if they do.
  int64_t block = 0;  ///< If not zero, they vary along all axes, and this many share one on `axis`.

  /// Three inputs in a row, as most operators have them.
  static Quantized at(const onnx_io::Node& node, size_t first);

  /// The parameter of that name at a position among `extents`. Null if it is absent, or all zeros.
  [[nodiscard]] Expr parameter(const OperatorSite& site, const std::string& parameter,
                               const Extents& extents, const Indices& at) const;
  /// Rounds `steps`, which is in units of the scale, adds the zero point and saturates.
  [[nodiscard]] Expr rounded(const OperatorSite& site, const Expr& steps) const;
};

/// Whether a value is absent, or a constant of zeros.
bool is_zero(const onnx_io::Import& import, const std::string& name);

}  // namespace tensormend::native
