
#include "base/deadline.h"
#include "cli/commands.h"
#include "cli/common/outputs.h"
#include "cli/console.h"
#include "cli/json_line.h"
#include "cli/pages/pages.h"
#include "cli/report_files.h"
#include "cli/verdict.h"
#include "onnx_io/parts.h"
#include "onnx_io/quantization.h"
#include "onnx_io/read.h"
#include "optimizer/equivalence/compare_branches.h"
#include "optimizer/reference/output_check.h"
#include "optimizer/report/layers.h"
#include "runtime/measure/distance.h"
#include "runtime/measure/runner.h"
#include "runtime/plan/file.h"

namespace tensormend::cli {
namespace {

constexpr int kBenchVersion = 1;
constexpr int kBenchRounds = 15;

/// A model, or a plan with a model that has its inputs and outputs and no nodes.
struct Side {
  explicit Side(std::filesystem::path file) : path(std::move(file)) {
    if (!native::is_plan(path)) {
      model = onnx_io::read_model(path);
      return;
    }
    plan = native::read_plan(path);
    for (const auto& [ports, infos] :
         {std::pair(&plan->inputs, &model.graph.inputs), {&plan->outputs, &model.graph.outputs}}) {
      for (const native::Port& port : *ports)
        infos->push_back({port.name, onnx_io::TensorType::of(port.type, port.shape)});
    }
  }

  /// Turns a failure of the runtime into a complaint about the file.
  [[nodiscard]] auto attempt(auto work) const {
    try {
      return work();
    } catch (const OrtError& error) {
      throw InputError("cannot run {}: {}", path.string(), error.what());
    }
  }

  [[nodiscard]] Runner load(const OnnxRuntime& runtime,
                            const std::filesystem::path& library) const {
    return attempt([&] {
      return plan ? plan_runner(*plan, runtime.settings().library)
                  : ort_runner(runtime, model, library);
    });
  }

  std::filesystem::path path;
  onnx_io::Model model;
  std::optional<native::Plan> plan;
};

/// A library has the name of the domain that it serves. It may be empty, for none.
bool has_code_for(const onnx_io::Model& model, const std::filesystem::path& library) {
  const auto part = std::ranges::find_if(model.graph.nodes, onnx_io::is_part);
  return part == model.graph.nodes.end() ||
         (!library.empty() && MappedFile::open(library).text().contains(part->domain));
}

/// A model runs at the shapes and with the threads of a plan that it is compared with.
void follow_plan(const Side& side, Arguments& arguments) {
  if (!side.plan) return;
  if (!arguments.threads_given && side.plan->target == "cpu")
    arguments.runtime.threads = side.plan->threads;
  for (const native::Port& port : side.plan->inputs)
    arguments.options.input_shapes.try_emplace(port.name, port.shape);
}

/// Two models are cut into the same layers, unless that leaves them in one piece.
std::array<std::vector<Layer>, 2> layers_of(const Side& a, const Side& b,
                                            const OnnxRuntime& runtime, const Feed& feed,
                                            const Deadline& deadline) {
  const std::array both{&a.model, &b.model};
  if (!a.plan && !b.plan && cut_into_layers(both).names.size() > 1) {
    const auto layers = time_layers(both, runtime, feed, deadline);
    return {layers[0], layers[1]};
  }
  const auto alone = [&](const Side& side) {
    return side.plan ? time_launches(*side.plan, runtime, feed, deadline)
                     : time_layers(std::array{&side.model}, runtime, feed, deadline).front();
  };
  return {alone(a), alone(b)};
}

/// `error` is that on the data that they are timed on. A plan has one shape, and hides its
/// branches.
Comparison judge_outputs(const Side& a, const Side& b, const Distance& error,
                         const OnnxRuntime& runtime, const Options& options) {
  if (!error.within(options.tolerance)) {
    if (rounds_in_steps(a.model) == rounds_in_steps(b.model)) return {Comparison::Kind::Differs};
    return {Comparison::Kind::Differs,
            {"Only one of them is quantized or has 16-bit floats, so the error is what that costs. "
             "--tolerance says how much is acceptable."}};
  }
  if (error.vacuous) return {Comparison::Kind::Undecided, {std::string(kVacuousNote)}};
  if (a.plan || b.plan) return {Comparison::Kind::Close};
  return compare_branches(with_parts_inlined(a.model), with_parts_inlined(b.model), runtime,
                          options);
}

std::string to_json(const BenchResult& result) {
  const nlohmann::ordered_json json{{"version", kBenchVersion},
                                    {"speedup", result.race.speedup},
                                    {"noise", result.race.noise},
                                    {"ms", result.race.ms},
                                    {"agree", result.agree()},
                                    {"verdict", format_as(result.outputs.kind)},
                                    {"findings", result.outputs.findings},
                                    {"error", result.error.norm},
                                    {"peak_error", result.error.peak},
                                    {"threads", result.threads},
                                    {"onnxruntime", result.runtime_version}};
  return json_line(json);
}

std::string to_text(const BenchResult& result) {
  const Race& race = result.race;
  std::string findings;
  for (const std::string& finding : result.outputs.findings) findings += finding + "\n";
  return fmt::format(
      "Outputs {}: error {:.2g} in the 2-norm, {:.2g} at its peak, on the data that is timed\n{}"
      "{:10.3f} ms  {}\n{:10.3f} ms  {}\nSpeedup {:.2f}x, give or take {:.2f}\n",
      result.outputs_in_a_word(), result.error.norm, result.error.peak, findings, race.ms[0],
      result.files[0], race.ms[1], result.files[1], race.speedup, race.noise);
}

}  // namespace

Exit run_bench(const Arguments& given) {
  const Side a(given.first);
  const Side b(given.second);
  require_distinct(
      chain(std::vector{a.path, b.path}, a.model.files, b.model.files, given.data_files),
      given.reports);
  ReportFiles report_files(given.reports);
  Arguments arguments = given;
  follow_plan(a, arguments);
  follow_plan(b, arguments);
  if (const auto mismatch = interface_mismatch(at_chosen_shapes(a.model, arguments.options),
                                               at_chosen_shapes(b.model, arguments.options))) {
    throw InputError("the models cannot be compared. {}", *mismatch);
  }
  const OnnxRuntime runtime(arguments.runtime);
  // Only a model tells which data suits it, and gives a reference without fusions. A float model is
  // the reference for its quantized form.
  const bool b_judges =
      a.plan || (!b.plan && rounds_in_steps(a.model) && !rounds_in_steps(b.model));
  const Side& judge = b_judges ? b : a;
  const TestInputs inputs = TestInputs::of(judge.model, arguments.options);
  if (!inputs.guessed.empty()) {
    throw InputError("the models are dynamic; add {}, with the sizes that you run",
                     as_options(inputs.guessed));
  }

  Console console(arguments.quiet, false);
  for (const Side* side : {&a, &b}) {
    if (!has_code_for(side->model, arguments.library))
      console.warn(fmt::format("{} runs without its kernels; give its own library with --library",
                               side->path.string()));
  }
  console.progress("Comparing outputs", 0);
  Reference reference = judge.attempt([&] {
    return judge.plan ? Reference{inputs.feed(judge.model)}
                      : Reference::of(judge.model, runtime, inputs, arguments.options.time_limit);
  });
  const Feed& feed = reference.feed;
  Runner first = a.load(runtime, arguments.library);
  Runner second = b.load(runtime, arguments.library);
  if (judge.plan) reference.outputs = b.attempt([&] { return second.run(feed); });
  const auto run_other = [&](const Feed& data) {
    return b_judges ? a.attempt([&] { return first.run(data); })
                    : b.attempt([&] { return second.run(data); });
  };
  const Distance error =
      judge.plan ? distance(run_other(feed), reference.outputs)
                 : OutputCheck(judge.model, runtime, reference, arguments.options.tolerance)
                       .error_of(run_other);

  const Deadline clock(arguments.seconds);
  const auto time_first = [&] {
    console.progress("Timing in turns", clock.elapsed() / arguments.seconds);
    second.rest();
    return first.time(feed);
  };
  const auto time_second = [&] {
    first.rest();
    return second.time(feed);
  };
  BenchResult result{
      .files = {a.path.string(), b.path.string()},
      .race =
          race(time_first, time_second,
               {.min_rounds = kBenchRounds, .seconds = arguments.seconds, .warm_each_round = true}),
      .error = error,
      .threads = runtime.settings().threads,
      .runtime_version = runtime.version(),
      .hardware = runtime.hardware()};
  for (const std::string& warning : chain(first.warnings(), second.warnings()))
    console.warn(warning);
  first = second = {};  // Other sessions follow, and need the memory.
  console.progress("Comparing branches", 1);
  result.outputs = judge_outputs(a, b, error, runtime, arguments.options);
  try {
    if (report_files.wants_page())
      result.layers = layers_of(a, b, runtime, feed, Deadline(arguments.options.time_limit));
  } catch (const std::exception& failure) {
    console.warn(untimed_layers_note(failure));
  }
  console.clear();
  report_files.write(to_json(result), to_html(result));
  fmt::print("{}", arguments.json ? to_json(result) : to_text(result));
  return exit_for(result.outputs.kind);
}

}  // namespace tensormend::cli
