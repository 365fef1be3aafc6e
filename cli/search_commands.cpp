#include <strings.h>
#include <optional>

#include "base/mapped_file.h"
#include "cli/commands.h"
#include "cli/common/outputs.h"
#include "cli/console.h"
#include "cli/demo_model.h"
#include "cli/pages/pages.h"
#include "cli/report_files.h"
#include "cli/summary.h"
#include "onnx_io/read.h"
#include "onnx_io/write.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/compile.h"
#include "optimizer/measure/local_measurer.h"
#include "optimizer/optimize.h"
#include "optimizer/prepare/structured_weights.h"
#include "optimizer/reference/test_inputs.h"
#include "optimizer/selection/made_pieces.h"
#include "optimizer/targets/ort/ort_target.h"
#include "runtime/plan/file.h"

namespace tensormend::cli {
namespace {

namespace fs = std::filesystem;

/// A cautious guess at a disk's speed, to leave time for the output.
constexpr double kBytesWrittenPerSecond = 20e6;

/// TF32 keeps 11 bits of each factor, so a deep model's error is some thousandths.
constexpr double kToleranceWithTf32 = 1e-2;

/// Gives the report, with the bytes that it has written to the file. That is null for no file. It
/// gives none if it has not finished.
using Search = std::function<std::optional<Report>(onnx_io::Model, const OnnxRuntime&, Database&,
                                                   const Options&, const Observer&, OutputFile*)>;

/// `outputs` are the files that the search may write, its own first. `clock` started with the
/// command.
void search_and_write(onnx_io::Model model, std::vector<fs::path> outputs,
                      const Arguments& arguments, const Deadline& clock, const Search& search) {
  if (arguments.options.max_growth < 1) {
    throw InputError("--max-growth is a factor, and at least 1");
  }
  const fs::path output = outputs.empty() ? fs::path() : outputs.front();
  outputs.append_range(arguments.reports);
  require_distinct(chain(model.files, arguments.data_files, arguments.rule_files), outputs);
  std::optional<OutputFile> model_file;
  if (!output.empty()) model_file.emplace(output);
  ReportFiles report_files(arguments.reports);
  const std::string name =
      model.files.empty() ? "The demo" : model.files.front().filename().string();

  size_t bytes_before = model.files.empty() ? onnx_io::weight_bytes(model) : 0;
  for (const fs::path& file : model.files) bytes_before += fs::file_size(file);
  Options options = arguments.options;
  options.time_layers = options.time_sizes = report_files.wants_page();
  options.time_limit =
      std::max(clock.remaining() - static_cast<double>(bytes_before) / kBytesWrittenPerSecond,
               clock.remaining() / 2);

  const OnnxRuntime runtime(arguments.runtime);
  Console console(arguments.quiet, arguments.verbose);
  Database database = open_database(arguments, console);
  std::optional<Report> finished = search(std::move(model), runtime, database, options,
                                          console.observer(), model_file ? &*model_file : nullptr);
  if (!finished) return console.clear();
  Report& report = *finished;
  report.bytes_before = bytes_before;
  report.seconds = clock.elapsed();
  report_files.write(to_json(report), to_html(report, name));
  console.clear();
  if (!arguments.quiet) {
    fmt::print("{}", summarize(report));
  } else if (!report.checked) {
    for (const std::string& note : report.notes) console.warn(note);
  }
}

/// `output` may be empty, for no file.
void optimize_and_write(onnx_io::Model model, const fs::path& output, const Arguments& arguments,
                        const Deadline& clock) {
  std::vector<fs::path> outputs;
  if (!output.empty()) outputs = {output, onnx_io::data_path_for(output)};
  search_and_write(std::move(model), outputs, arguments, clock,
                   [](onnx_io::Model given, const OnnxRuntime& runtime, Database& database,
                      const Options& options, const Observer& observer, OutputFile* file) {
                     auto [result, report] =
                         optimize(std::move(given), runtime, database, options, observer);
                     observer.progress("Writing", 1);
                     report.bytes_after = file != nullptr ? onnx_io::write_model(result, *file)
                                                          : onnx_io::weight_bytes(result);
                     return report;
                   });
}

/// With what the options for a plan imply. Throws InputError if one is for another target.
Arguments with_deployment(Arguments arguments) {
  native::Deployment& deployment = arguments.deployment;
  const bool described = !arguments.device_description.empty();
  if (deployment.target == "cpu" && (deployment.tf32 || described)) {
    throw InputError("{} is for --target cuda", described ? "--device-description" : "--tf32");
  }
  if (deployment.target != "cpu" && (deployment.isa != nullptr || !deployment.compiler.empty())) {
    throw InputError("{} is for --target cpu", deployment.isa != nullptr ? "--isa" : "--compiler");
  }
  if (described) {
    deployment.device_description = MappedFile::open(arguments.device_description).text();
    arguments.data_files.push_back(arguments.device_description);
  }
  if (arguments.threads_given) deployment.threads = arguments.runtime.threads;
  if (deployment.tf32 && !arguments.tolerance_given)
    arguments.options.tolerance = kToleranceWithTf32;
  return arguments;
}

onnx_io::Model read_model_for(std::string_view command, const fs::path& file) {
  if (native::is_plan(file)) {
    throw InputError("{} takes an ONNX model first, and {} is a plan", command, file.string());
  }
  return onnx_io::read_model(file);
}

void print_next_round(const fs::path& folder, size_t jobs) {
  fmt::print(
      "No plan is written yet. {1} On the target machine run\n  tensormend-run measure {0}\n"
      "Then bring results.json back into that folder, and run this command again.\n",
      folder.string(),
      jobs == 0 ? "Its GPU must first be described."
                : fmt::format("It needs {} more measurement{}.", jobs, jobs == 1 ? "" : "s"));
}

bool names_a_model(const fs::path& file) {
  return strcasecmp(file.extension().c_str(), ".onnx") == 0;
}

void compile_with_library(const Arguments& arguments, const Deadline& clock) {
  const fs::path& output = arguments.second;
  search_and_write(
      read_model_for("compile", arguments.first),
      {output, library_path_for(output), onnx_io::data_path_for(output)}, arguments, clock,
      [&](onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
          const Options& options, const Observer& observer, OutputFile* file) {
        OutputFile library(library_path_for(output));
        auto [result, report] = compile_library(std::move(model), runtime, database, options,
                                                observer, arguments.deployment);
        observer.progress("Writing", 1);
        report.bytes_after = write_with_library(result, *file, library);
        report.plan.value().library.value().file = library.path().string();
        return report;
      });
}

}  // namespace

Exit run_compile(const Arguments& given) try {
  const Deadline clock(given.options.time_limit);
  const Arguments arguments = with_deployment(given);
  if (arguments.second.empty()) throw InputError("the output's name is empty");
  if (names_a_model(arguments.second)) {
    compile_with_library(arguments, clock);
    return Exit::Done;
  }
  std::optional<size_t> waiting;
  search_and_write(read_model_for("compile", arguments.first), {arguments.second}, arguments, clock,
                   [&](onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
                       const Options& options, const Observer& observer,
                       OutputFile* file) -> std::optional<Report> {
                     auto [plan, report, jobs] = compile(std::move(model), runtime, database,
                                                         options, observer, arguments.deployment);
                     if (!plan) {
                       waiting = jobs;
                       return std::nullopt;
                     }
                     observer.progress("Writing", 1);
                     report.bytes_after = native::write_plan(*plan, *file);
                     return report;
                   });
  if (waiting && !arguments.quiet) print_next_round(arguments.deployment.jobs, *waiting);
  return waiting ? Exit::Undecided : Exit::Done;
} catch (const CheckError& error) {
  print_error(error.what());
  return Exit::CheckFailed;
}

Exit run_optimize(const Arguments& arguments) {
  const Deadline clock(arguments.options.time_limit);
  if (arguments.second.empty()) throw InputError("the output's name is empty");
  optimize_and_write(read_model_for("optimize", arguments.first), arguments.second, arguments,
                     clock);
  return Exit::Done;
}

Exit run_demo(const Arguments& arguments) {
  const Deadline clock(arguments.options.time_limit);
  if (!arguments.quiet) {
    fmt::print("Optimizing a small super-resolution network with random weights.\n");
  }
  if (arguments.output_dir.empty()) {
    optimize_and_write(demo_model(), {}, arguments, clock);
    return Exit::Done;
  }
  std::error_code ignored;  // making the file reports any trouble with its folder
  fs::create_directories(arguments.output_dir, ignored);
  OutputFile original(arguments.output_dir / "demo.onnx");
  onnx_io::write_model(demo_model(), original);
  optimize_and_write(onnx_io::read_model(original.path()), arguments.output_dir / "demo-fast.onnx",
                     arguments, clock);
  return Exit::Done;
}

Exit run_mutants(const Arguments& arguments) {
  const Deadline deadline(arguments.options.time_limit);
  onnx_io::Model model =
      at_chosen_shapes(read_model_for("mutants", arguments.first), arguments.options);
  if (const auto guessed = TestInputs::of(model, arguments.options).guessed; !guessed.empty()) {
    throw InputError("mutants are for one shape; add {}, with the sizes that you run",
                     as_options(guessed));
  }
  const OnnxRuntime runtime(arguments.runtime);
  clean_up(model, arguments.options, {runtime, deadline});
  onnx_io::Import import = onnx_io::import_model(std::move(model));
  if (!arguments.options.skips(kStructure)) expose_structured_weights(import);
  Console console(arguments.quiet, arguments.verbose);
  Database database = open_database(arguments, console);
  const Observer observer = console.observer();
  // The search's milestones are for a run in which more follows.
  TimeBudget budget(deadline.remaining() / TimeBudget::milestone(Phase::Rules), observer);
  LocalMeasurer measurer(runtime, database);
  const TargetTraits traits = ort_traits(runtime);
  CostCache costs(import, traits, measurer);
  const Context context{runtime, database, arguments.options, observer, budget};
  std::vector<Piece> pieces = pieces_of(import);
  pieces.append_range(pieces_made_by_rules(import, pieces, context));
  const std::vector<PieceMutants> found = search_mutants(grouped(pieces), costs, context);
  console.clear();
  fmt::print("{}", summarize(import, found));
  return Exit::Done;
}

}  // namespace tensormend::cli
