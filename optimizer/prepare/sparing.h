#pragma once

#include "optimizer/target.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

/// Has the cleaned model skip the work that nothing reads, unless it is then wrong or slower on
/// ONNX Runtime.
void spare_work(Cleaned& cleaned, const Source& source, Validator& validator,
                const Context& context);

}  // namespace tensormend
