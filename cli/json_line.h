#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace tensormend::cli {

/// Names of files and values need not be valid UTF-8.
inline std::string json_line(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace tensormend::cli
