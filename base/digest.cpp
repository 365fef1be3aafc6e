#include "base/digest.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <array>

namespace tensormend {

Digest Digest::of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.high = hash.high64, .low = hash.low64};
}

Digest Digest::of(std::string_view text) { return of(std::as_bytes(std::span(text))); }

Digest Digest::then(const Digest& next) const {
  const std::array words{high, low, next.high, next.low};
  return of(std::as_bytes(std::span(words)));
}

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace tensormend
