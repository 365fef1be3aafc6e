#include "base/error.h"
#include "base/zip.h"

// For the runner that is built from headers alone, and so has no zlib.

namespace tensormend {

std::string unpacked(const ZipEntry& entry, std::string_view label) {
  if (!entry.deflated) return std::string(entry.packed);
  throw InputError("{} is compressed, and this build has no zlib; save it with numpy.savez", label);
}

}  // namespace tensormend
