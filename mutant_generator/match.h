#pragma once

#include <span>
#include <string_view>

#include "mutant_generator/contraction.h"

// From a contraction to a program: views, transforms, and one operator that runtimes are good at.

namespace tensormend::steps {

/// Products first and channels last, with each window gathered into a row. The operands may be
/// constants. Without mixes or groups the weights are a plain matrix, which a runtime packs ahead.
Tensor as_matmul(const Contraction& product);
/// A 2-D convolution with a group for each product. The last two slides stay windows.
Tensor as_conv(const Contraction& product);

struct Match {
  std::string_view text;
  std::string_view name;                  ///< Of the mutant, if it has no step.
  Tensor (*program)(const Contraction&);  ///< Null if it does not suit.
};

std::span<const Match> matches();

}  // namespace tensormend::steps
