#pragma once

#include "compiler/blueprint.h"
#include "runtime/plan/sizing.h"

namespace tensormend::native {

/// Its instructions fail unless the guard holds and no value is empty. At any size, the buffers of
/// the arena lie in the order that they have at the typical one, each as low as that allows.
Sizing sizing_of(const Blueprint& blueprint, Ports ports);

/// For a static plan whose plain path takes other shapes. It declines them all.
Sizing sizing_for_own_shapes(const Plan& plan);

}  // namespace tensormend::native
