#include "runtime/cpu/isa.h"

#include <algorithm>
#include <array>

namespace tensormend::native::cpu {
namespace {

constexpr std::array kSets{
    Isa{"x86-64-v4", 16, 32, []() -> bool { return __builtin_cpu_supports("x86-64-v4"); }},
    Isa{"x86-64-v3", 8, 16, []() -> bool { return __builtin_cpu_supports("x86-64-v3"); }},
    Isa{"x86-64", 4, 16, [] { return true; }},
};

constexpr std::array kVnniSets{
    Isa{"x86-64-v4-vnni", 16, 32,
        [] { return kSets[0].available() && __builtin_cpu_supports("avx512vnni"); }, kSets.data()},
    Isa{"x86-64-v3-vnni", 8, 16,
        [] { return kSets[1].available() && __builtin_cpu_supports("avxvnni"); }, &kSets[1]},
};

}  // namespace

std::span<const Isa> vnni_instruction_sets() { return kVnniSets; }

std::span<const Isa> instruction_sets() { return kSets; }

const Isa* find_isa(std::string_view name) {
  for (const auto sets : {instruction_sets(), vnni_instruction_sets()}) {
    const auto found = std::ranges::find(sets, name, &Isa::name);
    if (found != sets.end()) return &*found;
  }
  return nullptr;
}

const Isa& best_isa() {
  return *std::ranges::find_if(kSets, [](const Isa& isa) { return isa.available(); });
}

}  // namespace tensormend::native::cpu
