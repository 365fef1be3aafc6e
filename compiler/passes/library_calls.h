#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// What the lowering needs to know of a vendor's library.
struct Library {
  /// The call with each engine that is worth timing, the likeliest first. None if it is declined.
  std::function<std::vector<LibraryCall>(const LibraryCall&)> engines;
  /// It is so much faster than a generated product that it is the default, and worth a copy of an
  /// operand. Otherwise it gets only whole values, constant weights and static shapes.
  bool leads = false;
  bool channels_last = true;  ///< The layout that its convolutions prefer.
};

struct LibraryForm {
  std::vector<Nest> copies;        ///< Of operands that the library cannot read where they lie.
  std::vector<LibraryCall> calls;  ///< One for each engine.
  std::optional<Nest> epilogue;    ///< What the stage does beyond the call.
  Indices sizes;                   ///< See `sizes_of`. Empty unless some are dynamic.
};

/// A stage as a call of the library, in the fewest launches that it takes. If a leading library
/// then fuses something, the form in which it does not may follow. None unless the stage is a
/// convolution or matmul. It may add values.
std::vector<LibraryForm> library_forms(const Stage& stage, std::vector<Value>& values,
                                       const Library& library, bool unfused_too = false);

/// The same for calls that differ only in their buffers.
Digest digest_of(const LibraryCall& call);

}  // namespace tensormend::native
