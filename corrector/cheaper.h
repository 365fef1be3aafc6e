#pragma once

#include <vector>

#include "corrector/correct.h"

namespace tensormend {

/// Other ways to mend `mutant` than `plain`, which `correct` gave. They are not trusted either.
///
///  - *Batched*: regions that are the same program on different slices run as one.
///  - *Halo*: a convolution that pads a view of the input reads the true neighbours instead.
///  - *Joined*: a region's convolution runs within the mutant's own, behind a gap of zeros.
///  - *Constant*: a difference that depends on weights alone is added.
std::vector<Correction> cheaper_corrections(const Tensor& original, const Tensor& mutant,
                                            const Correction& plain);

}  // namespace tensormend
