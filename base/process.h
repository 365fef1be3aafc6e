#pragma once

#include <string>
#include <vector>

namespace tensormend {

struct ProcessResult {
  bool succeeded = false;  ///< It started, and its exit status was 0.
  std::string output;      ///< Standard output and error, and how it ended if it failed.
};

/// Runs a program that is given by its path or is on the PATH, and kills it after `seconds`. No
/// shell sees the arguments.
ProcessResult run_process(std::vector<std::string> command, double seconds = 600);

}  // namespace tensormend
