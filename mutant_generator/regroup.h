#pragma once

#include <vector>

#include "mutant_generator/generator.h"

namespace tensormend {

/// A convolution whose groups fill a runtime's blocks of channels. All are right everywhere.
///
///  - Small groups merge, with block-diagonal weights.
///  - A few groups split into convolutions of their own.
///  - Channels and filters are padded with zeros to whole blocks.
///
/// They do more arithmetic or more copies, and pay only by reaching a better kernel.
std::vector<Mutant> regroup(const Tensor& piece);

}  // namespace tensormend
