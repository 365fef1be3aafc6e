#pragma once

#include <expected>

#include "optimizer/target.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

/// `tuned` and `general` behind a guard on `shapes`, with the shared weights in the first place
/// where both branches keep their speed. Otherwise why there is no such place within `max_bytes`.
std::expected<Delivery, std::string> behind_shape_guard(const onnx_io::Model& general,
                                                        const onnx_io::Model& tuned,
                                                        const onnx_io::InputShapes& shapes,
                                                        double max_bytes, Validator& validator);

}  // namespace tensormend
