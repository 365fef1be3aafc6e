#pragma once

#include <filesystem>

#include "cache/database.h"
#include "cli/common/run_plan.h"
#include "cli/console.h"
#include "cli/input_options.h"
#include "compiler/deployment.h"
#include "optimizer/options.h"
#include "optimizer/rules/read_rules.h"
#include "runtime/ort/session.h"

namespace tensormend::cli {

/// The command line. Each command reads the fields that it has options for.
struct Arguments {
  std::filesystem::path first;
  std::filesystem::path second;
  Options options;
  SizeOptions sizes;  ///< They go into `options` once all are read.
  OnnxRuntime::Settings runtime;
  native::Deployment deployment;
  std::filesystem::path device_description;
  PlanArguments plan;
  std::filesystem::path library;  ///< Of custom operators.
  std::filesystem::path cache;
  std::vector<std::filesystem::path> reports;
  std::filesystem::path output_dir;
  std::vector<std::filesystem::path> data_files;  ///< Those of --input.
  std::vector<std::filesystem::path> rule_files;
  std::vector<std::filesystem::path> merged;
  RuleFormat rule_format = RuleFormat::Tensormend;
  double seconds_per_rule = 30;
  double seconds = 5;
  bool threads_given = false;
  bool tolerance_given = false;
  bool json = false;
  bool quiet = false;
  bool verbose = false;
};

Exit run_optimize(const Arguments& arguments);
Exit run_compile(const Arguments& given);
Exit run_file(const Arguments& arguments);
Exit run_demo(const Arguments& arguments);
Exit run_mutants(const Arguments& arguments);
Exit run_verify(const Arguments& arguments);
Exit run_verify_rules(const Arguments& arguments);
Exit run_bench(const Arguments& given);
Exit run_show(const Arguments& arguments);
Exit run_cache_info(const Arguments& arguments);
Exit run_cache_merge(const Arguments& arguments);
Exit run_cache_clear(const Arguments& arguments);

/// The one of --cache. Its warnings go to the console, which must outlive it.
Database open_database(const Arguments& arguments, Console& console);

/// Reads the files of --rules into the options, and verifies them within the time limit. It names
/// each rule that is neither proved nor bounded on standard error.
Exit add_user_rules(Arguments& arguments);

}  // namespace tensormend::cli
