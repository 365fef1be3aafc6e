#pragma once

#include <functional>

#include "optimizer/skip/demand.h"

// A block of queries needs no key after the last that one of them can see. A causal mask then
// leaves 10 of 16 blocks of scores, and padding to a fixed length leaves the longest sequence.

namespace tensormend {

/// Gives each self-attention that is still whole the form `Blocked`. It refers to `padding`.
void add_masked_blocks(ModelDemand& demand, const onnx_io::Import& import, const Wiring& wiring,
                       const Padding& padding, int64_t blocks);

/// The result of its last node. `whole` gives a value of the model.
onnx_io::Value write_in_blocks(const BlockedAttention& attention, const onnx_io::Import& import,
                               const Padding& padding, onnx_io::Builder& builder,
                               onnx_io::SizeBuilder& sizes,
                               const std::function<onnx_io::Value(const std::string&)>& whole);

}  // namespace tensormend
