#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/array.h"

namespace tensormend {

/// The arrays that numpy.savez or numpy.savez_compressed has written, by name. Anything else, and
/// an archive without any, throws an InputError that starts with `file`.
std::map<std::string, Array> parse_npz(std::string_view contents, std::string_view file);

}  // namespace tensormend
