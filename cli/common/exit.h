#pragma once

#include <cstdint>
#include <string_view>

namespace tensormend::cli {

enum class Exit : uint8_t { Done = 0, CheckFailed = 1, BadInput = 2, Undecided = 3, Failure = 4 };

/// Prints `tensormend: message` as one line, whatever characters the message has.
void print_error(std::string_view message);

}  // namespace tensormend::cli
