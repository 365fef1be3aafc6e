#include "base/npz.h"

#include "base/error.h"
#include "base/npy.h"
#include "base/zip.h"

namespace tensormend {

std::map<std::string, Array> parse_npz(std::string_view contents, std::string_view file) {
  constexpr std::string_view kEnding = ".npy";
  std::map<std::string, Array> arrays;
  for (const ZipEntry& entry : zip_entries(contents, file)) {
    std::string_view name = entry.name;
    if (name.ends_with(kEnding)) name.remove_suffix(kEnding.size());
    const std::string label = fmt::format("{}: {:?}", file, name);
    if (!arrays.emplace(name, parse_npy(unpacked(entry, label), label)).second) {
      throw InputError("{} has {:?} twice", file, name);
    }
  }
  if (arrays.empty()) throw InputError("{} holds no array", file);
  return arrays;
}

}  // namespace tensormend
