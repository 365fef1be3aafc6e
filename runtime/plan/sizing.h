#pragma once

#include <vector>

#include "base/shape.h"
#include "runtime/plan/instruction.h"

namespace tensormend::native {

/// How all numbers of a plan follow from the shapes of its inputs. Each is in a register. The first
/// registers are the symbols, which a run takes from the inputs that name them. It then executes
/// the instructions, and compares each input with its registers.
struct Sizing {
  using Registers = std::vector<int32_t>;

  struct Tensor {
    Registers extents;
    Registers elements;  ///< If they are sizes.
  };

  Shape registers;  ///< At the typical sizes. A constant is one that nothing writes.
  int32_t symbols = 0;
  std::vector<Instruction> instructions;

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Registers offsets;  ///< For each buffer.
  Registers bytes;
  /// For each launch: a kernel's extents and then its symbols, a product's `sizes_of`, or the shape
  /// of checked indices and then their table's rows.
  std::vector<Registers> launches;
  int32_t arena_bytes = 0;
  int32_t scratch_bytes = 0;
};

}  // namespace tensormend::native
