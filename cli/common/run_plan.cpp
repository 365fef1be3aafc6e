#include "cli/common/run_plan.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <list>

#include "base/npy.h"
#include "cli/common/outputs.h"
#include "cli/common/program.h"
#include "runtime/plan/file.h"
#include "runtime/plan/session.h"

namespace tensormend::cli {
namespace {

namespace fs = std::filesystem;
using native::PlanSession;

/// An output's name may have slashes or anything else, and two may then become the same.
std::vector<fs::path> files_for(std::span<const std::string> names, const fs::path& folder) {
  constexpr size_t kMaxLength = 200;
  std::vector<fs::path> files;
  for (const std::string& name : names) {
    std::string stem = name.substr(0, kMaxLength);
    std::ranges::replace_if(
        stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
    if (stem.empty() || stem.starts_with('.')) stem.insert(0, "_");
    fs::path file = folder / (stem + ".npy");
    for (int n = 2; std::ranges::count(files, file) > 0; ++n)
      file = folder / fmt::format("{}-{}.npy", stem, n);
    files.push_back(file);
  }
  return files;
}

void print_profile(PlanSession& session, int runs) {
  constexpr int kMostRuns = 1000;
  fmt::print("{:>9} {:>8}  Launch\n", "ms", "GFLOP/s");
  const std::vector<double> times = profile(session, std::min(runs, kMostRuns));
  for (size_t i = 0; i < times.size(); ++i) {
    const native::Launch& launch = session.plan().launches[i];
    const double ms = times[i];
    const std::string rate =
        launch.multiply_adds == 0 ? "" : fmt::format("{:.1f}", 2e-6 * launch.multiply_adds / ms);
    fmt::print("{:9.3f} {:>8}  {}\n", ms, rate, launch.label);
  }
}

}  // namespace

void add_plan_options(CLI::App& command, PlanArguments& arguments) {
  command.add_option("FILE", arguments.plan, "A plan is code: run only those that you trust")
      ->required()
      ->type_name("FILE");
  add_repeatable(command, "--input", "The data for an input, or for all",
                 [&](const std::string& text) {
                   const InputFile file = read_input(text);
                   arguments.input_files.push_back(file.path);
                   for (const auto& [name, array] : file.arrays) {
                     if (!arguments.inputs.emplace(name, array).second)
                       throw InputError("--input names \"{}\" twice", name);
                   }
                 })
      ->type_name(InputFile::kForms);
  command.add_option("--output-dir", arguments.output_dir, "Write each output here, as NAME.npy")
      ->type_name("DIR");
  command.add_option("--repeat", arguments.repeat, "Run it this many times")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  command
      .add_option("--threads", arguments.threads,
                  "By default those that a plan is tuned for, or all cores for a model")
      ->check(CLI::Range(1, native::kMaxThreads).description(""));
  add_ort_option(command, arguments.ort_library);
  command.add_flag("--profile", arguments.profile, "Also print the median time of each launch");
  command.add_flag("--quiet", arguments.quiet, "Print no summary");
}

Exit run_plan(const PlanArguments& arguments) {
  const native::Plan plan = native::read_plan(arguments.plan);
  PlanSession session(with_threads(plan, arguments.threads.value_or(plan.threads)),
                      arguments.ort_library);
  for (const auto& [name, data] : arguments.inputs) session.set_input(name, data);
  std::vector<std::string> names;
  for (const native::Port& port : session.plan().outputs) names.push_back(port.name);
  run_and_write(
      arguments, names, [&] { session.run(); }, [&](size_t i) { return session.output(i); });
  for (const std::string& warning : session.warnings())
    fmt::print(stderr, "warning: {}\n", warning);
  if (session.plan().unmeasured && !arguments.quiet) {
    fmt::print("This plan was made for a described GPU, and its outputs were never checked.\n");
  }
  if (arguments.profile) print_profile(session, arguments.repeat);
  return Exit::Done;
}

void run_and_write(const PlanArguments& arguments, const std::vector<std::string>& names,
                   const std::function<void()>& run, const std::function<Array(size_t)>& output,
                   const std::vector<fs::path>& taken) {
  std::vector<fs::path> paths;
  if (!arguments.output_dir.empty()) paths = files_for(names, arguments.output_dir);
  require_distinct(chain(std::vector{arguments.plan}, arguments.input_files, taken), paths);

  // The first run finds what is wrong with the inputs, before any folder is made.
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  run();
  std::chrono::duration<double, std::milli> each_run = Clock::now() - start;
  std::error_code ignored;  // making the files reports any trouble with their folder
  if (!paths.empty()) fs::create_directories(arguments.output_dir, ignored);
  std::list<OutputFile> files(paths.begin(), paths.end());
  start = Clock::now();
  for (int done = 1; done < arguments.repeat; ++done) run();
  if (arguments.repeat > 1) each_run = (Clock::now() - start) / (arguments.repeat - 1);

  for (size_t i = 0; OutputFile& file : files) {
    file.write(npy_header(output(i)));
    file.write(output(i++).bytes);
    file.flush();
  }
  for (OutputFile& file : files) file.commit();
  if (arguments.quiet) return;
  for (size_t i = 0; i < names.size(); ++i) {
    fmt::print("{:?}: {}{}{}\n", names[i], output(i).type, output(i).shape,
               paths.empty() ? "" : " in " + paths[i].string());
  }
  fmt::print("{:.3f} ms {}\n", each_run.count(),
             arguments.repeat == 1 ? "for the first run" : "a run, after the first");
}

}  // namespace tensormend::cli
