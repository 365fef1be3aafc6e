#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

// The arithmetic that takes the extents of a run's inputs to those of its kernels and buffers.
// Plans and kernel libraries share this, so it needs nothing but libc.

namespace tensormend::native {

enum class Opcode : int32_t {  // NOLINT(performance-enum-size): a library's tables have it as int.
  Add,
  Multiply,
  Divide,  ///< It rounds down, and the divisor must be positive.
  Minimum,
  Maximum,
  AtLeast  ///< The first operand, which must not be under the second.
};

/// The last three are the numbers of registers.
struct Instruction {
  Opcode opcode = Opcode::Add;
  int32_t result = 0;
  int32_t left = 0;
  int32_t right = 0;
};

/// False if a number overflows, or is not what it must be. The program is then not for these sizes.
inline bool execute(std::span<const Instruction> instructions, std::span<int64_t> registers) {
  return std::ranges::all_of(instructions, [&](const Instruction& instruction) {
    const int64_t a = registers[instruction.left];
    const int64_t b = registers[instruction.right];
    int64_t& result = registers[instruction.result];
    switch (instruction.opcode) {
      case Opcode::Add:
        return !__builtin_add_overflow(a, b, &result);
      case Opcode::Multiply:
        return !__builtin_mul_overflow(a, b, &result);
      case Opcode::Divide:
        if (b > 0) result = a / b - (a % b < 0 ? 1 : 0);
        return b > 0;
      case Opcode::Minimum:
        result = std::min(a, b);
        return true;
      case Opcode::Maximum:
        result = std::max(a, b);
        return true;
      case Opcode::AtLeast:
        result = a;
        return a >= b;
    }
    return false;
  });
}

}  // namespace tensormend::native
