#pragma once

#include <string>
#include <vector>

namespace tensormend {

/// The names that `Options::skip` takes, beside those of `Options::rules`.
std::vector<std::string> skippable_names();

}  // namespace tensormend
