#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "cli/common/exit.h"

namespace CLI {
class App;
}

// All of `tensormend-run`, which is `tensormend run` for plans.

namespace tensormend::cli {

struct PlanArguments {
  std::filesystem::path plan;
  std::map<std::string, Array> inputs;
  std::vector<std::filesystem::path> input_files;
  std::filesystem::path output_dir;
  std::filesystem::path ort_library;
  std::optional<int> threads;
  int repeat = 1;
  bool profile = false;
  bool quiet = false;
};

void add_plan_options(CLI::App& command, PlanArguments& arguments);
Exit run_plan(const PlanArguments& arguments);

/// Calls `run` as often as the arguments say, and writes and lists the outputs, which have the
/// given names. `taken` are files that must not be written over, beside those of the arguments.
void run_and_write(const PlanArguments& arguments, const std::vector<std::string>& names,
                   const std::function<void()>& run, const std::function<Array(size_t)>& output,
                   const std::vector<std::filesystem::path>& taken = {});

}  // namespace tensormend::cli
