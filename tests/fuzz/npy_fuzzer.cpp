#include <cstdint>
#include <cstdlib>

#include "base/npy.h"

/// Any file is an array with the bytes that its shape needs, or an InputError.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const tensormend::Array array =
      tensormend::parse_npy({reinterpret_cast<const char*>(data), size}, "");
  if (array.bytes.size() != array.size() * size_of(array.type)) std::abort();
  return 0;
} catch (const tensormend::InputError&) {
  return 0;
}
