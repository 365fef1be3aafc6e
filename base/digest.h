#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace tensormend {

/// A 128-bit content hash. It is stable between runs, and wide enough to stand for equality.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest of(std::span<const std::byte> bytes);
  static Digest of(std::string_view text);

  /// The digest of this one followed by `next`.
  [[nodiscard]] Digest then(const Digest& next) const;
  [[nodiscard]] std::string hex() const;

  auto operator<=>(const Digest&) const = default;
};

/// The finaliser of SplitMix64: consecutive arguments give unrelated results.
constexpr uint64_t scramble(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace tensormend

template <>
struct std::hash<tensormend::Digest> {
  size_t operator()(const tensormend::Digest& digest) const noexcept { return digest.low; }
};
