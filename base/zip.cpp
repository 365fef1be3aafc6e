#include "base/zip.h"

#include "base/error.h"

// The records are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace tensormend {
namespace {

/// Little-endian fields, one after another.
class ZipFields {
 public:
  ZipFields(std::string_view bytes, std::string_view file) : bytes_(bytes), file_(file) {}

  void require(bool condition) const {
    if (!condition) throw InputError("{} is a damaged zip archive", file_);
  }
  std::string_view take(uint64_t count) {
    require(count <= bytes_.size());
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }
  uint64_t number(size_t width) {
    const std::string_view digits = take(width);
    uint64_t value = 0;
    while (width-- > 0) value = value << 8 | static_cast<uint8_t>(digits[width]);
    return value;
  }
  ZipFields part(uint64_t count) { return {take(count), file_}; }
  /// What follows the signature of the record at `offset`.
  [[nodiscard]] ZipFields record(uint64_t offset, std::string_view signature) const {
    ZipFields rest = *this;
    rest.take(offset);
    require(rest.take(signature.size()) == signature);
    return rest;
  }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

 private:
  std::string_view bytes_;
  std::string_view file_;
};

ZipFields central_directory(std::string_view contents, std::string_view file) {
  constexpr std::string_view kEnd = "PK\5\6";
  constexpr std::string_view kLocator = "PK\6\7";
  constexpr size_t kEndBytes = 22;
  constexpr size_t kLocatorBytes = 20;
  const size_t end = contents.size() < kEndBytes
                         ? std::string_view::npos
                         : contents.rfind(kEnd, contents.size() - kEndBytes);
  if (end == std::string_view::npos) {
    throw InputError("{} is {}", file, contents.starts_with("PK") ? "truncated" : "no zip archive");
  }
  ZipFields archive(contents, file);
  ZipFields last = archive.record(end, kEnd);
  last.take(8);
  size_t width = 4;
  if (end >= kLocatorBytes && contents.substr(end - kLocatorBytes).starts_with(kLocator)) {
    ZipFields locator = archive.record(end - kLocatorBytes, kLocator);
    locator.take(4);
    last = archive.record(locator.number(8), "PK\6\6");
    last.take(36);
    width = 8;
  }
  const uint64_t size = last.number(width);
  archive.take(last.number(width));
  return archive.part(size);
}

/// Zip64 has each number that does not fit 32 bits in an extra field, in this order.
void widen(ZipFields extras, std::initializer_list<uint64_t*> numbers) {
  constexpr uint64_t kZip64 = 1;
  while (!extras.empty()) {
    const uint64_t kind = extras.number(2);
    ZipFields extra = extras.part(extras.number(2));
    for (uint64_t* number : numbers) {
      if (kind == kZip64 && *number == UINT32_MAX) *number = extra.number(8);
    }
  }
}

ZipEntry next_entry(ZipFields& directory, const ZipFields& archive, std::string_view file) {
  constexpr uint64_t kStored = 0;
  constexpr uint64_t kDeflated = 8;
  constexpr uint64_t kBestRatioOfDeflate = 1032;
  directory = directory.record(0, "PK\1\2");
  directory.take(4);
  const bool encrypted = (directory.number(2) & 1) != 0;
  const uint64_t method = directory.number(2);
  if (encrypted || (method != kStored && method != kDeflated)) {
    throw InputError("{} is {}", file, encrypted ? "encrypted" : "not compressed with deflate");
  }
  directory.take(4);
  ZipEntry entry{.deflated = method == kDeflated,
                 .checksum = static_cast<uint32_t>(directory.number(4))};
  uint64_t packed_size = directory.number(4);
  entry.size = directory.number(4);
  const uint64_t name_size = directory.number(2);
  const uint64_t extras_size = directory.number(2);
  const uint64_t comment_size = directory.number(2);
  directory.take(8);
  uint64_t offset = directory.number(4);
  entry.name = directory.take(name_size);
  widen(directory.part(extras_size), {&entry.size, &packed_size, &offset});
  directory.take(comment_size);

  ZipFields local = archive.record(offset, "PK\3\4");
  local.take(22);
  const uint64_t local_name_size = local.number(2);
  local.take(local_name_size + local.number(2));
  entry.packed = local.take(packed_size);
  if (entry.deflated ? entry.size > kBestRatioOfDeflate * packed_size : entry.size != packed_size) {
    throw InputError("{} claims {} bytes for {:?}, which its {} cannot hold", file, entry.size,
                     entry.name, packed_size);
  }
  return entry;
}

}  // namespace

std::vector<ZipEntry> zip_entries(std::string_view contents, std::string_view file) {
  const ZipFields archive(contents, file);
  std::vector<ZipEntry> entries;
  size_t packed = 0;
  for (ZipFields directory = central_directory(contents, file); !directory.empty();) {
    packed += entries.emplace_back(next_entry(directory, archive, file)).packed.size();
    // Entries that share their bytes would unpack to any size.
    archive.require(packed <= contents.size());
  }
  return entries;
}

}  // namespace tensormend
