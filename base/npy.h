#pragma once

#include <string>
#include <string_view>

#include "base/array.h"

namespace tensormend {

/// An array of numbers in NumPy's .npy format, in any version, order and byte order. Anything else
/// throws an InputError that starts with `file`.
Array parse_npy(std::string_view contents, std::string_view file);

/// What comes before the array's bytes in such a file. Throws InputError for a type that NumPy
/// lacks.
std::string npy_header(const Array& array);

}  // namespace tensormend
