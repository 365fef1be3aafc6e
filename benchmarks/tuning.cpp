// The measuring side of benchmarks/tuning.py. It prints one JSON object.
//
//   tensormend-tuning curve MODEL random|one-model|families SEED MEASUREMENTS CACHE
//   tensormend-tuning matmul BATCH ROWS DEPTH COLUMNS MEASUREMENTS

#include <nlohmann/json.hpp>
#include <ranges>

#include "compiler/backends.h"
#include "compiler/frontend/from_model.h"
#include "compiler/frontend/from_program.h"
#include "compiler/tuner/tuner.h"
#include "mltp/build.h"
#include "onnx_io/read.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/targets/native/probes.h"
#include "runtime/measure/race.h"
#include "runtime/plan/session.h"

namespace tensormend::native::tuner {
namespace {

using Json = nlohmann::json;
using Arguments = std::vector<std::string>;

constexpr int kThreads = 2;
constexpr double kForever = 1e9;

Backend backend_with(Database& objects) {
  return make_backend({.threads = kThreads}, platform_of("cpu").describe(), objects);
}

/// The time of the model's kernels after each round, as a share of their time with the default
/// schedules. `searched` has only what the search has found, and twice the default for none yet.
Json curve(const Arguments& arguments) {
  const std::map<std::string, Strategy> strategies{{"random", Strategy::Random},
                                                   {"one-model", Strategy::OneModel},
                                                   {"families", Strategy::Families}};
  const OnnxRuntime runtime({.threads = kThreads});
  onnx_io::Model model = onnx_io::read_model(arguments.at(0));
  clean_up(model, {}, {runtime, Deadline(kForever), 16 << 20});
  const onnx_io::Import import = onnx_io::import_model(std::move(model));
  Database objects(arguments.at(4), [](const std::string&) {});
  const Backend backend = backend_with(objects);
  const LoweredModule lowered = lower_graph(graph_of(import), backend);

  Database records;
  Tuner tuner(
      *backend.space,
      Testbed{backend, *backend.space, backend.link, native_traits(import, backend).weights},
      records, {.strategy = strategies.at(arguments.at(1)), .seed = std::stoull(arguments.at(2))});
  std::vector<Digest> kernels;
  for (const Task& task : lowered.tasks) {
    if (const std::optional<Workload> workload = workload_of(task, lowered, backend)) {
      kernels.push_back(workload->digest);
      tuner.add(*workload, 1);
    }
  }
  Json points;
  size_t spent = 0;
  tuner.run(Deadline(kForever), [&](const Tuner::Round& round) {
    double untuned = 0;
    double searched = 0;
    for (const Digest& kernel : kernels) {
      const auto& [default_ms, found] = tuner.history(kernel);
      untuned += default_ms;
      searched += default_ms / std::max(found.empty() ? 0 : found.front().speedup, 0.5);
    }
    points["measurements"].push_back(spent += round.measurements);
    points["tuned"].push_back(tuner.best_ms() / untuned);
    points["searched"].push_back(searched / untuned);
    return spent < std::stoull(arguments.at(3));
  });
  return points;
}

/// oneDNN's time over that of the default and of the tuned kernel, in fresh races.
Json matmul(const Arguments& arguments) {
  const Shape sizes = each(arguments, [](const std::string& text) { return std::stoll(text); });
  const Tensor program = make(MatMul{}, {input("x", {sizes.at(0), sizes.at(1), sizes.at(2)}),
                                         weight("w", {sizes.at(0), sizes.at(2), sizes.at(3)})});
  Database database;
  const Backend backend = backend_with(database);
  LoweredModule lowered = lower_graph(graph_of(program), backend, Variants::All);
  const Task task = lowered.tasks.front();
  const std::optional<Workload> workload = workload_of(task, lowered, backend);
  if (!workload || !calls_library(task.variants.back()))
    throw InputError("it is not for both of them");
  Tuner tuner(*backend.space, Testbed{backend, *backend.space, backend.link}, database, {});
  tuner.add(*workload, 1);
  int64_t spent = 0;
  tuner.run(Deadline(kForever), [&](const Tuner::Round& round) {
    return (spent += static_cast<int64_t>(round.measurements)) < sizes.at(4);
  });
  const std::vector<const Record*> winners = tuner.history(workload->digest).winners();
  const Variant tuned = winners.empty() ? task.variants.front()
                                        : variant_of(winners.front()->trace, task.group,
                                                     *backend.space, lowered, backend);
  const auto timed = [&](const Variant& variant) -> Timed {
    const auto session = std::make_shared<PlanSession>(
        session_on_zeros(assemble_stand_in(lowered, variant, backend.link)));
    return [=] { return session->time(); };
  };
  const RaceRules rules{.min_rounds = 30, .seconds = 1.5, .warm_each_round = true};
  const Race result = race(timed(task.variants.back()), timed(tuned), rules);
  return {
      {"default", race(timed(task.variants.back()), timed(task.variants.front()), rules).speedup},
      {"tuned", result.speedup},
      {"gflops", 2e-6 * workload->multiply_adds / result.ms[1]},
      {"trace", winners.empty() ? "" : to_text(winners.front()->trace)}};
}

}  // namespace
}  // namespace tensormend::native::tuner

int main(int argc, char** argv) try {
  using namespace tensormend::native::tuner;
  const Arguments all(argv + 1, argv + argc);
  const auto run = all.at(0) == "curve" ? curve : matmul;
  fmt::print("{}\n", run({all.begin() + 1, all.end()}).dump());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
