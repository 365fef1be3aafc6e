#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "base/array.h"
#include "cli/common/exit.h"

// What both programs do with their command lines.

namespace tensormend::cli {

/// An option that calls `take` with each of its values.
CLI::Option* add_repeatable(CLI::App& command, const char* name, const char* help,
                            const std::function<void(const std::string&)>& take);

void add_ort_option(CLI::App& command, std::filesystem::path& library);

void add_target_option(CLI::App& command, std::string& target, const char* help);

/// What a value of --input gives.
struct InputFile {
  static constexpr const char* kForms = "NAME=FILE.npy|FEED.npz";

  std::filesystem::path path;
  std::map<std::string, Array> arrays;
  bool is_feed = false;  ///< An .npz, which has the names itself.
};

/// Reads either form. A name and a file may hold a `=`. Throws InputError for a value or a file
/// that is malformed.
InputFile read_input(const std::string& text);

/// False if it has answered --help or --version. Throws InputError for a mistake.
bool parse(CLI::App& app, int argc, char** argv);

/// Runs a program's work, and turns an exception into one line and an exit status.
int run_and_report(const std::function<Exit()>& work);

}  // namespace tensormend::cli
