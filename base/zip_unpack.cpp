#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/zip.h"

namespace tensormend {
namespace {

/// The number of bytes written, or zero if the stream is damaged or has more than `room`.
size_t inflate_into(char* start, size_t room, std::string_view packed) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .next_out = reinterpret_cast<Bytef*>(start)};
  const auto at_once = [](size_t count) {
    return static_cast<uInt>(std::min<size_t>(count, std::numeric_limits<uInt>::max()));
  };
  int status = inflateInit2(&stream, -MAX_WBITS);  // Negative for a stream without a header.
  while (status == Z_OK) {
    stream.avail_in = at_once(packed.size() - stream.total_in);
    stream.avail_out = at_once(room - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END ? stream.total_out : 0;
}

}  // namespace

std::string unpacked(const ZipEntry& entry, std::string_view label) {
  std::string bytes;
  if (entry.deflated) {
    // Memory that a false size claims is never touched.
    bytes.resize_and_overwrite(entry.size, [&](char* start, size_t) {
      return inflate_into(start, entry.size, entry.packed);
    });
  } else {
    bytes = entry.packed;
  }
  if (bytes.size() != entry.size ||
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != entry.checksum) {
    throw InputError("{} is damaged", label);
  }
  return bytes;
}

}  // namespace tensormend
