#pragma once

#include "optimizer/targets/native/kernel_builder.h"

namespace tensormend::native {

/// What a report says of the kernels that are delivered. Timing its launches is an extra, whose
/// failure costs only a note.
Report facts_of(const Attempt& best, const Toolchain& toolchain, const Prepared& prepared,
                const Validator& validator);

}  // namespace tensormend::native
