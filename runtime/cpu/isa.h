#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tensormend::native::cpu {

/// A level of x86-64, under the name that compilers take for `-march`.
struct Isa {
  std::string_view name;
  int64_t lanes;  ///< The floats in a vector register.
  int64_t registers;
  bool (*available)();
  const Isa* without_vnni = nullptr;  ///< Of a level with VNNI, whose name no compiler takes.
};

/// The best first.
std::span<const Isa> instruction_sets();
/// The same levels with instructions for dot products of bytes, as far as there are such.
std::span<const Isa> vnni_instruction_sets();
/// Null if there is none of that name.
const Isa* find_isa(std::string_view name);
/// The best that this processor has, without VNNI, so that more processors can run its code.
const Isa& best_isa();

}  // namespace tensormend::native::cpu
