#pragma once

#include "onnx_io/model.h"
#include "optimizer/context.h"

namespace tensormend {

/// The model with zeros in each row of its outputs [batch, tokens, features] at which the input
/// `Options::unread_padding` is zero. Throws InputError if there is no such input or output.
onnx_io::Model with_padding_zeroed(onnx_io::Model model, const Context& context);

}  // namespace tensormend
