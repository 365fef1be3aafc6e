#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <map>

#include "base/machine.h"
#include "base/scratch_folder.h"
#include "cli/commands.h"
#include "cli/common/program.h"
#include "optimizer/skippable_names.h"
#include "optimizer/version.h"
#include "runtime/plan/plan.h"

namespace tensormend::cli {
namespace {

CLI::Validator positive() {
  return {[](const std::string& text) {
            double value = 0;
            const bool good =
                CLI::detail::lexical_cast(text, value) && std::isfinite(value) && value > 0;
            return good ? "" : fmt::format("{} is not a positive number", text);
          },
          ""};
}

/// An option that takes one of some words. The first is the default.
template <class T>
void add_choice(CLI::App& command, const char* name, T& value,
                const std::vector<std::pair<std::string, T>>& words, std::string_view help) {
  const auto take = [&value, table = std::map(words.begin(), words.end())](
                        const std::string& word) { value = table.at(word); };
  command
      .add_option_function<std::string>(
          name, take, fmt::format("{}; the default is {}", help, words.front().first))
      ->check(CLI::IsMember(words));
}

void add_shape_option(CLI::App& command, Arguments& arguments) {
  add_repeatable(command, "--input-shape", "The shape of a dynamic input, as in x:1,3,224,224",
                 [&](const std::string& text) { arguments.sizes.add_shape(text); })
      ->trigger_on_parse()  // Its order with --input tells the sizes apart.
      ->type_name("NAME:SIZES");
}

void add_threads_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--threads", arguments.runtime.threads, "Threads that the model is deployed with")
      ->check(CLI::Range(1, native::kMaxThreads).description(""))
      ->each([&](const std::string&) { arguments.threads_given = true; });
}

void add_library_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option(
          "--library", arguments.library,
          "The kernel library of a compiled model. It is code: load only those that you trust")
      ->check(CLI::Validator(CLI::ExistingFile).description(""))
      ->type_name("FILE");
}

void add_run_options(CLI::App& command, Arguments& arguments) {
  add_shape_option(command, arguments);
  add_repeatable(command, "--input", "Real data for an input or for all, in place of random data",
                 [&](const std::string& text) {
                   arguments.data_files.push_back(arguments.sizes.add_data(text));
                 })
      ->trigger_on_parse()
      ->type_name(InputFile::kForms);
  add_ort_option(command, arguments.runtime.library);
  using Provider = OnnxRuntime::Provider;
  add_choice(command, "--provider", arguments.runtime.provider,
             {{"cpu", Provider::Cpu}, {"cuda", Provider::Cuda}},
             "ONNX Runtime's execution provider");
  add_threads_option(command, arguments);
  command.add_option("--seed", arguments.options.seed,
                     "Seed for test data and for the proofs' samples");
  command.add_flag("--quiet", arguments.quiet, "Print no progress and no summary");
}

void add_tolerance(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--tolerance", arguments.options.tolerance,
                  "Allowed relative error in the 2-norm; ten times that in the maximum norm")
      ->check(positive())
      ->each([&](const std::string&) { arguments.tolerance_given = true; });
}

void add_cache_option(CLI::App& command, Arguments& arguments) {
  command.add_option("--cache", arguments.cache, "Folder of the measurement database")
      ->type_name("DIR");
}

void add_report_option(CLI::App& command, Arguments& arguments) {
  add_repeatable(command, "--report", "Also write the result as FILE.json, or as a page FILE.html",
                 [&](const std::string& name) {
                   if (!name.empty()) arguments.reports.emplace_back(name);
                 })
      ->type_name("FILE");
}

void add_search_options(CLI::App& command, Arguments& arguments) {
  add_run_options(command, arguments);
  command.add_option("--time-limit", arguments.options.time_limit, "Seconds for the whole command")
      ->check(positive());
  command
      .add_option(
          "--skip", arguments.options.skip,
          "Leave out a clean-up, rule or mutant family; `partial` is all that need a correction")
      ->allow_extra_args(false)
      ->default_str("");
  add_cache_option(command, arguments);
  command.add_flag("--verbose", arguments.verbose, "Print each measurement");
}

void add_optimize_options(CLI::App& command, Arguments& arguments) {
  add_search_options(command, arguments);
  command.footer("To give several sizes, name an input again, or give an .npz for each.");
  add_tolerance(command, arguments);
  command
      .add_option("--rules", arguments.rule_files,
                  "A file of your own rules, which are verified first")
      ->allow_extra_args(false)
      ->default_str("")
      ->type_name("FILE");
  command.add_flag("--fix-shapes", arguments.options.fix_shapes,
                   "Make the given shapes the model's static ones");
  command
      .add_option("--unread-padding", arguments.options.unread_padding,
                  "Where this mask among the inputs is 0, the outputs' rows may be zeros")
      ->type_name("INPUT");
  command
      .add_option("--max-growth", arguments.options.max_growth,
                  "Bound the output, or its kernels' weights, to this many times the input's size")
      ->default_str("")
      ->check(positive());
  command.add_flag("--compact", arguments.options.compact,
                   "Leave weight transforms for the runtime to fold as it loads");
  add_choice(command, "--search", arguments.options.strategy,
             {{"saturation", Strategy::Saturation}, {"mcts", Strategy::TreeSearch}},
             "How the e-graph grows");
  command
      .add_option("--node-limit", arguments.options.node_limit,
                  "The most e-nodes that the e-graph may gain")
      ->check(positive());
  add_choice(command, "--extract", arguments.options.extractor,
             {{"ilp", Extractor::Ilp}, {"greedy", Extractor::Greedy}},
             "How a program is picked from the e-graph");
  add_report_option(command, arguments);
}

void add_compile_options(CLI::App& command, Arguments& arguments) {
  add_optimize_options(command, arguments);
  // A plan has static shapes and packed weights, and is raced against the CPU provider.
  for (const char* name : {"--compact", "--provider"})
    command.remove_option(command.get_option(name));

  native::Deployment& deployment = arguments.deployment;
  add_target_option(command, deployment.target, "Where the kernels run");
  command.add_option("--compiler", deployment.compiler, "The C compiler: GCC or Clang")
      ->type_name("PATH");
  std::vector<std::pair<std::string, const native::cpu::Isa*>> levels{{"best", nullptr}};
  for (const auto sets : {native::cpu::instruction_sets(), native::cpu::vnni_instruction_sets()}) {
    for (const native::cpu::Isa& isa : sets) levels.emplace_back(isa.name, &isa);
  }
  add_choice(command, "--isa", deployment.isa, levels, "The instruction set that kernels may use");
  command
      .add_option("--tune", deployment.seconds_to_tune,
                  "Seconds for tuning kernels, on top of the time limit")
      ->default_str("")
      ->check(positive());
  command.add_flag(
      "--tf32", deployment.tf32,
      "Let cuDNN and cuBLAS round to TF32; the tolerance is then 0.01 unless it is given");
  command
      .add_option("--export-jobs", deployment.jobs,
                  "Tune for another machine, through measurements that are written here")
      ->check(CLI::Validator(
          [](const std::string& name) { return name.empty() ? "it is empty" : ""; }, ""))
      ->type_name("DIR");
  command
      .add_option("--device-description", arguments.device_description,
                  "Lower for the GPU that this describes; alone, nothing is measured or checked")
      ->type_name("FILE");
}

void add_audit_options(CLI::App& command, Arguments& arguments) {
  command.add_option("FILE", arguments.rule_files, "The default is the built-in rules")
      ->default_str("")
      ->type_name("");
  add_choice(command, "--format", arguments.rule_format,
             {{"tensormend", RuleFormat::Tensormend},
              {"tensat", RuleFormat::Tensat},
              {"tensat-multi", RuleFormat::TensatMulti}},
             "How the files are written");
  command.add_option("--time-limit", arguments.seconds_per_rule, "Seconds for each rule")
      ->check(positive());
  command.add_option("--threads", arguments.runtime.threads, "Rules that are verified at once")
      ->check(CLI::Range(1, native::kMaxThreads).description(""));
  command.add_flag("--json", arguments.json, "Print the verdicts as JSON");
  add_report_option(command, arguments);
  command.add_flag("--quiet", arguments.quiet, "Print no verdicts");
}

void require_known_skips(const Options& options) {
  std::vector<std::string> known = skippable_names();
  for (const auto& rule : options.rules) known.push_back(rule->name);
  for (const std::string& name : options.skip) {
    if (std::ranges::contains(known, name)) continue;
    throw InputError("--skip: {} is none of {}", name, fmt::join(known, ", "));
  }
}

using Command = Exit (*)(const Arguments&);

std::map<const CLI::App*, Command> add_commands(CLI::App& app, Arguments& arguments) {
  std::map<const CLI::App*, Command> commands;
  const auto add = [&](const char* name, Command run, const char* help,
                       std::initializer_list<const char*> files) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    commands[&command] = run;
    for (const char* file : files) {
      command.add_option(file, file == *files.begin() ? arguments.first : arguments.second)
          ->required()
          ->type_name("FILE");
    }
    return command;
  };

  add_optimize_options(add("optimize", run_optimize,
                           "Write a faster model that computes the same function", {"IN", "OUT"}),
                       arguments);

  add_compile_options(
      add("compile", run_compile,
          "Write generated kernels: OUT.onnx with OUT.so for ONNX Runtime, or else a plan",
          {"IN", "OUT"}),
      arguments);
  CLI::App& run = add("run", run_file, "Run a plan, or a model on ONNX Runtime", {});
  add_plan_options(run, arguments.plan);
  add_library_option(run, arguments);

  CLI::App& verify =
      add("verify", run_verify,
          "Decide whether two models or IR texts are equal, and if not, where", {"A", "B"});
  add_run_options(verify, arguments);
  add_tolerance(verify, arguments);
  verify.add_flag("--json", arguments.json, "Print the verdict as JSON");

  add_audit_options(add("verify-rules", run_verify_rules, "Prove or refute each rewrite rule", {}),
                    arguments);

  CLI::App& bench =
      add("bench", run_bench, "Compare two models or plans, then time them in turns", {"A", "B"});
  add_run_options(bench, arguments);
  add_tolerance(bench, arguments);
  add_library_option(bench, arguments);
  bench.add_option("--seconds", arguments.seconds, "How long to time them")->check(positive());
  bench.add_flag("--json", arguments.json, "Print the result as JSON");
  add_report_option(bench, arguments);

  add_search_options(
      add("mutants", run_mutants,
          "List each piece's mutants, with wrong share, correction and time", {"IN"}),
      arguments);
  add_shape_option(add("show", run_show, "Print a model's IR, or a plan, as text", {"IN"}),
                   arguments);

  CLI::App& demo =
      add("demo", run_demo, "Build a small super-resolution model and optimize it", {});
  add_optimize_options(demo, arguments);
  demo.add_option("--output-dir", arguments.output_dir, "Keep demo.onnx and demo-fast.onnx here")
      ->type_name("DIR");
  CLI::App& cache = *app.add_subcommand("cache", "Look after the measurement database");
  cache.require_subcommand(1);
  const auto add_to_cache = [&](const char* name, Command action, const char* help) {
    CLI::App* command = cache.add_subcommand(name, help);
    commands[command] = action;
    add_cache_option(*command, arguments);
    return command;
  };
  add_to_cache("info", run_cache_info, "Count its records, by target")
      ->add_flag("--json", arguments.json, "Print the counts as JSON");
  add_to_cache("merge", run_cache_merge,
               "Take the results of a folder of jobs, or another database")
      ->add_option("DIR", arguments.merged)
      ->required()
      ->default_str("")
      ->type_name("");
  add_to_cache("clear", run_cache_clear, "Remove all records");
  return commands;
}

Exit run(int argc, char** argv) {
  ScratchFolder::remove_on_interrupt();
  const AllCores unbound;
  Arguments arguments{.runtime = {.threads = available_cores()}};
  CLI::App app("A superoptimizer for ONNX models that proves what it rewrites.", "tensormend");
  app.set_version_flag("--version", fmt::format("tensormend {}", version()));
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  const std::map<const CLI::App*, Command> commands = add_commands(app, arguments);
  if (!parse(app, argc, argv)) return Exit::Done;
  if (app.get_subcommands().empty()) {
    throw InputError("a command is needed, such as optimize or demo (see --help)");
  }
  const CLI::App* chosen = &app;
  while (!commands.contains(chosen)) chosen = chosen->get_subcommands().front();
  const Command command = commands.at(chosen);
  if (command != run_optimize && command != run_compile && command != run_demo)
    arguments.sizes.require_one(chosen->get_name());
  arguments.sizes.copy_to(arguments.options);
  const Exit status = command == run_verify_rules ? Exit::Done : add_user_rules(arguments);
  require_known_skips(arguments.options);
  return status == Exit::Done ? command(arguments) : status;
}

}  // namespace
}  // namespace tensormend::cli

int main(int argc, char** argv) {
#ifdef __GLIBC__
  // Left to adapt these, malloc keeps hundreds of megabytes from sessions that are long gone.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
  return tensormend::cli::run_and_report([&] { return tensormend::cli::run(argc, argv); });
}
