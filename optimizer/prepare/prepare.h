#pragma once

#include "optimizer/target.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

/// With the clean-ups, unless they are wrong or make it too large.
Cleaned cleaned_up(const onnx_io::Model& model, const Source& source, Validator& validator,
                   const Context& context);

/// Cleans the model up, and has the target import it. The result refers to `source`.
Prepared prepare(const Source& source, const Target& target, Validator& validator,
                 const Context& context);

}  // namespace tensormend
