#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensormend {

/// A file in a zip archive.
struct ZipEntry {
  std::string_view name;
  std::string_view packed;
  bool deflated = false;  ///< Else it is stored as it is.
  uint64_t size = 0;      ///< Unpacked. It is one that `packed` could have.
  uint32_t checksum = 0;
};

/// The entries of a zip or zip64 archive, which refer to `contents`. Throws an InputError that
/// starts with `file`.
std::vector<ZipEntry> zip_entries(std::string_view contents, std::string_view file);

/// Throws an InputError that starts with `label` if the entry is damaged.
std::string unpacked(const ZipEntry& entry, std::string_view label);

}  // namespace tensormend
