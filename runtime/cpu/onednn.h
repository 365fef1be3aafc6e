#pragma once

#include <functional>
#include <span>

#include "runtime/plan/plan.h"

namespace tensormend::native::cpu {

/// A function that runs the product on the buffers at `addresses`. It keeps a copy of the weights,
/// in the order that oneDNN wants on this processor.
std::function<void()> bind_onednn(const LibraryCall& call, std::span<std::byte* const> addresses,
                                  int threads);

/// Whether oneDNN has a tuned kernel for it. Its reference kernels are a hundred times slower.
bool suits_onednn(const LibraryCall& call);

}  // namespace tensormend::native::cpu
