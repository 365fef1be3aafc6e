#pragma once

#include "compiler/ir/nest.h"

namespace tensormend::native::cpu {

/// Where the lanes of a vector find their elements.
struct Spread {
  enum class Kind : uint8_t {
    Same,         ///< One element for all.
    Consecutive,  ///< One load.
    Masked,       ///< One load, of the lanes for which a mask holds.
    Window,       ///< Within the reach of one load, in a fixed order: a load and a permutation.
    Scattered     ///< A load for each lane.
  };

  Kind kind = Kind::Same;
  Index across;  ///< From the element of lane 0 to that of each lane.
};

/// For an access with one offset, a loop over lanes, and registers of `width` floats.
Spread spread_of(const Access& access, const Loop& lanes, const Nest& nest, int64_t width);

}  // namespace tensormend::native::cpu
