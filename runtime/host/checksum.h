#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace tensormend::host {

/// Tells a weight from one that has taken its place, as fast as memory is read. It finds mistakes,
/// not malice. The compiler and the library both have it, and the library links nothing for it.
inline uint64_t checksum(std::span<const std::byte> bytes) {
  using Words = std::array<uint64_t, 4>;
  const auto mixed = [](uint64_t state, uint64_t word) {
    return std::rotl((state ^ word) * 0x9e3779b97f4a7c15, 29);
  };
  Words states{};
  const auto take = [&](const std::byte* start, size_t count) {
    Words words{};
    std::memcpy(words.data(), start, count);
    std::ranges::transform(states, words, states.begin(), mixed);
  };
  for (; bytes.size() >= sizeof(Words); bytes = bytes.subspan(sizeof(Words)))
    take(bytes.data(), sizeof(Words));
  if (!bytes.empty()) take(bytes.data(), bytes.size());
  return std::ranges::fold_left(states, uint64_t{0}, mixed);
}

}  // namespace tensormend::host
