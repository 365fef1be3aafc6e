#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/deadline.h"
#include "cache/database.h"

namespace tensormend::native {

/// The object code of each source: from the database, or else from `compile`, which is called on
/// all cores at once. `toolchain` names the compiler and its flags. Once `out_of_time` holds, a
/// source that is not in the database throws OutOfTime. Those before it are kept.
std::vector<std::string> objects_of(std::span<const std::string> sources,
                                    std::string_view toolchain, Database& database,
                                    const std::function<std::string(const std::string&)>& compile,
                                    const std::function<bool()>& out_of_time = nullptr);

}  // namespace tensormend::native
