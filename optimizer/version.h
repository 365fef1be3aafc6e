#pragma once

#include <string_view>

namespace tensormend {

std::string_view version();

}  // namespace tensormend
