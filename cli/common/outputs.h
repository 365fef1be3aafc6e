#pragma once

#include <filesystem>
#include <vector>

namespace tensormend::cli {

/// Throws InputError if an output would land on one of the inputs `taken`, or on another output.
void require_distinct(std::vector<std::filesystem::path> taken,
                      const std::vector<std::filesystem::path>& outputs);

}  // namespace tensormend::cli
