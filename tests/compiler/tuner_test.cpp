#include "compiler/tuner/tuner.h"

#include <gmock/gmock.h>

#include <cmath>
#include <ranges>

#include "compiler/frontend/from_program.h"
#include "compiler/ir/schedule.h"
#include "mltp/parse.h"
#include "tests/support/gpu_cases.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;
using namespace tuner;
using testing::AllOf;
using tuner::Strategy;

constexpr const char* kConv =
    "x = input[1, 48, 12, 12] w = weight[64, 48, 3, 3] y = conv(x, w, before=[1, 1], after=[1, 1])";

Workload workload_for(const Tensor& program, const Backend& shop = cpu_backend()) {
  const LoweredModule lowered = lower_graph(graph_of(program), shop);
  return workload_of(lowered.tasks.front(), lowered, shop).value_or(Workload());
}

Workload matmul(int64_t rows) {
  return workload_for(
      parse(fmt::format("x = input[{}, 96] w = weight[96, 256] y = matmul(x, w)", rows)));
}

Workload toom_cook() {
  return workload_for(
      corrected_mutant(parse("x = input[1, 24, 30, 30] w = weight[24, 24, 3, 3] y = conv(x, w)"),
                       "F(2,3) on axis 2, F(2,3) on axis 3, as matmul"));
}

TEST(Traces, AStoredOneReplaysToTheSameKernelsAndAMutatedOneMostlyToOthers) {
  Random random(1);
  for (const Workload& workload : {workload_for(parse(kConv)), toom_cook()}) {
    int changed = 0;
    for (int i = 0; i < 100; ++i) {
      const Individual first = individual_of(workload, *cpu_backend().space, {}, random);
      const Trace stored = parse_trace(to_text(first.trace)).value_or(Trace());
      const Individual again = individual_of(workload, *cpu_backend().space, stored, random);
      ASSERT_EQ(again.kernels, first.kernels) << to_text(first.trace);
      ASSERT_EQ(again.trace.steps, first.trace.steps);
      const Individual other =
          individual_of(workload, *cpu_backend().space, mutated(first.trace, random), random);
      changed += other.kernels != first.kernels ? 1 : 0;
    }
    EXPECT_GT(changed, 60);
  }
}

TEST(Traces, DamagedDecisionsAreSampledAgain) {
  EXPECT_FALSE(parse_trace("s0.unroll=x"));
  Random random(1);
  const Trace odd = parse_trace("s0.registers=999 s0.tile_i1=0,-4,7 s0.tile_i2=9,9,9 nothing=1")
                        .value_or(Trace());
  const Individual mended = individual_of(matmul(40), *cpu_backend().space, odd, random);
  EXPECT_THAT(to_text(mended.trace),
              AllOf(testing::HasSubstr("s0.registers="), Not(testing::HasSubstr("999"))));
}

TEST(Schedule, AReductionInPartsCarriesItsSums) {
  const Tensor program = parse("x = input[10, 96] w = weight[96, 40] y = matmul(x, w)");
  LoweredModule lowered = lowered_module(program);
  const RowGroup stages = lowered.tasks.front().group;
  Nest nest = unscheduled(stages, 0, lowered.values).front();
  const size_t lane = split(nest, 1, 4);
  const size_t inner = split(nest, 2, 32);
  reorder(nest, Variables{1, 2, 0, inner, lane});
  vectorize(nest, lane);
  EXPECT_THAT(each(nest.carrying_loops(), &Loop::extent), testing::ElementsAre(3, 10));
  lowered.tasks.front().variants = {variant_from(stages, {nest}, lowered, cpu_backend())};
  EXPECT_LT(error_against(plan_of(lowered), program), 1e-6);
}

TEST(CudaTraces, KeepToTheLimitsAndCompile) {
  Backend gpu;
  try {
    gpu = cuda_backend(false, H100_DESCRIPTION);
  } catch (const SystemError& error) {
    GTEST_SKIP() << error.what();
  }
  Random random(1);
  for (const GpuCase& given : chain(convolution_cases(), matmul_cases(), kernel_cases())) {
    LoweredModule lowered = lower_graph(given.graph, gpu);
    for (Task& task : lowered.tasks) {
      const Trace trace = replay(*gpu.space, task.group, lowered.values, {}, random).trace;
      task.variants = {variant_of(trace, task.group, *gpu.space, lowered, gpu)};
    }
    EXPECT_NO_THROW(std::ignore = make_plan(gpu, lowered, given.constants)) << given.name;
  }
}

/// A machine without noise, which likes six rows by two vectors, three steps, and no cached sums.
Timings imagined(const Workload& workload, std::span<const Trace> traces) {
  Timings timings{1e-6 * workload.multiply_adds};
  for (Random unused; const Trace& trace : traces) {
    std::vector<Value> values = workload.values;
    const Nest nest =
        replay(*cpu_backend().space, workload.group, values, trace, unused).nests.front();
    std::array<double, 2> unrolled{1, 1};
    for (const Loop& loop : nest.loops) {
      if (loop.kind == Loop::Kind::Unrolled)
        unrolled[loop.reduces ? 1 : 0] *= static_cast<double>(loop.extent);
    }
    const double distance =
        std::abs(std::log(unrolled[0] / 12)) + std::abs(std::log(unrolled[1] / 3));
    timings.speedups.emplace_back(2 / (1 + distance + (nest.carrying_loops().empty() ? 0 : 0.5)));
  }
  return timings;
}

/// Runs until it has taken this many measurements, and returns the rounds' labels and sizes.
std::vector<std::pair<std::string, size_t>> run(Tuner& tuner, size_t budget) {
  std::vector<std::pair<std::string, size_t>> rounds;
  size_t spent = 0;
  tuner.run(Deadline(1e9), [&](const Tuner::Round& round) {
    rounds.emplace_back(round.workload.label, round.measurements);
    return (spent += round.measurements) < budget;
  });
  return rounds;
}

TEST(Tuner, TheCostModelBeatsRandomSearch) {
  std::map<Strategy, double> ms;
  for (const Strategy strategy : {Strategy::Random, Strategy::OneModel, Strategy::Families}) {
    for (const uint64_t seed : {1, 2, 3}) {
      Database database;
      Tuner tuner(*cpu_backend().space, imagined, database, {.strategy = strategy, .seed = seed});
      for (const int64_t rows : {96, 120, 144}) tuner.add(matmul(rows), 1);
      run(tuner, 90);
      ms[strategy] += tuner.best_ms();
    }
  }
  EXPECT_LT(ms[Strategy::OneModel], ms[Strategy::Random]);
  EXPECT_LT(ms[Strategy::Families], ms[Strategy::Random]);
}

TEST(Tuner, TheWeightiestKernelGoesFirstAndThenASiblingGetsAShortRound) {
  Database database;
  Tuner tuner(*cpu_backend().space, imagined, database, {});
  tuner.add(matmul(96), 50);
  tuner.add(matmul(120), 1);
  tuner.add(workload_for(parse(kConv)), 2);
  const auto rounds = run(tuner, 16);
  ASSERT_EQ(rounds.size(), 2);
  EXPECT_EQ(rounds[0].first, matmul(96).label);
  EXPECT_EQ(rounds[1].first, matmul(120).label);
  EXPECT_LT(2 * rounds[1].second, rounds[0].second);
}

TEST(Tuner, ItResumesFromTheDatabaseAndMeasuresNoKernelAsNewTwice) {
  Database database;
  const Workload workload = matmul(96);
  std::vector<size_t> counts;
  for (int start = 0; start < 2; ++start) {
    Tuner tuner(*cpu_backend().space, imagined, database, {});
    tuner.add(matmul(96), 1);
    EXPECT_EQ(tuner.has_records(), start > 0);
    run(tuner, 1);
    std::set<Digest> kernels;
    for (Random unused; const Record& record : tuner.history(workload.digest).records) {
      EXPECT_TRUE(
          kernels
              .insert(individual_of(workload, *cpu_backend().space, record.trace, unused).kernels)
              .second);
    }
    counts.push_back(kernels.size());
  }
  EXPECT_EQ(counts[1], 2 * counts[0]);
}

TEST(Tuner, TwoRunsOnOneDatabaseKeepEachOthersRecords) {
  Database database;
  Tuner first(*cpu_backend().space, imagined, database, {.seed = 1});
  Tuner second(*cpu_backend().space, imagined, database, {.seed = 2});
  for (Tuner* tuner : {&first, &second}) tuner->add(matmul(96), 1);
  for (Tuner* tuner : {&first, &second}) run(*tuner, 1);
  const Digest kernel = matmul(96).digest;
  const auto texts = [](const History& history) {
    std::vector<std::string> all;
    for (const Record& record : history.records) all.push_back(to_text(record.trace));
    return all;
  };
  const std::vector<std::string> stored = texts(load_history(database, kernel, ""));
  EXPECT_THAT(stored, testing::IsSupersetOf(texts(first.history(kernel))));
  EXPECT_GT(stored.size(), first.history(kernel).records.size());
}

TEST(Tuner, AFailureOfTheCompilerOrTheRunnerIsReportedAndNotHeldAgainstATrace) {
  const Link full_disk = [&](const auto& kernels) {
    if (kernels.size() > 2) throw SystemError("no space left");
    return cpu_backend().link(kernels);
  };
  const Testbed testbed{cpu_backend(), *cpu_backend().space, full_disk};
  Database database;
  Tuner tuner(*cpu_backend().space, testbed, database, {});
  tuner.add(matmul(8), 1);
  run(tuner, 1);
  EXPECT_TRUE(tuner.has_records());
  EXPECT_THAT(tuner.faults(), Contains(testing::HasSubstr("no space left")));
  EXPECT_THAT(tuner.history(matmul(8).digest).records,
              Each(testing::Field(&Record::speedup, testing::Gt(0))));

  const Testbed no_runner{cpu_backend(), *cpu_backend().space, cpu_backend().link, Weights::Warm,
                          "false"};
  EXPECT_THAT(no_runner(matmul(8), {}).faults,
              testing::ElementsAre("the runner failed: exit status 1"));
}

TEST(Tuner, ASmallSpaceRunsOut) {
  Database database;
  Tuner tuner(*cpu_backend().space, imagined, database, {});
  tuner.add(workload_for(parse("x = input[2, 3] w = weight[3, 2] y = matmul(x, w)")), 1);
  EXPECT_EQ(run(tuner, 100'000).back().second, 0);
}

TEST(Testbed, CandidatesWithPackedWeightsAgreeWithTheDefault) {
  Random random(1);
  const Testbed testbed{cpu_backend(), *cpu_backend().space, cpu_backend().link};
  for (const Workload& workload : {workload_for(parse(kConv)), toom_cook()}) {
    std::vector<Trace> traces;
    while (traces.size() < 3)
      traces.push_back(individual_of(workload, *cpu_backend().space, {}, random).trace);
    const auto [default_ms, speedups, faults] = testbed(workload, traces);
    EXPECT_GT(default_ms, 0);
    EXPECT_THAT(speedups, AllOf(testing::SizeIs(3), testing::Each(testing::Gt(0))));
  }
}

TEST(Testbed, AWrongCandidateIsCaughtWhereSmallInputsGiveOnlyZeros) {
  Workload workload = matmul(8);
  Nest& nest = workload.group.stages.back().nest;
  nest.value = call("Relu", {call("Add", {nest.value, number(-3)})});
  Space space = *cpu_backend().space;
  space.modules.insert(space.modules.begin() + 1, [&](Schedule& schedule) {
    if (schedule.sampler.choose("fault", {0, 1}) == 1)
      schedule.nest.value = call("Add", {schedule.nest.value, schedule.nest.value});
  });
  std::vector<Trace> traces;
  for (Random random; traces.size() < 2;) {
    const Trace planted{{{"s0.fault", {std::ssize(traces)}}}};
    traces.push_back(individual_of(workload, space, planted, random).trace);
  }
  const Timings timings = Testbed{cpu_backend(), space, cpu_backend().link}(workload, traces);
  EXPECT_THAT(timings.speedups, testing::ElementsAre(testing::Gt(0), 0));
  EXPECT_THAT(timings.faults, testing::ElementsAre(testing::HasSubstr("differ")));
}

TEST(Testbed, ACandidateThatIsWrongCrashesHangsOrIsIllFormedCostsOnlyItself) {
  const std::vector<std::function<void(Nest&)>> faults{
      [](Nest&) {},
      [](Nest& nest) { nest.value = call("Abs", {nest.value}); },
      [](Nest& nest) { nest.store.at[0] = nest.store.at[0] + (int64_t{1} << 44); },
      [](Nest& nest) { nest.loops.push_back({nest.variables().size(), int64_t{1} << 40, true}); },
      [](Nest& nest) { nest.value = call("Add", {nest.value, number(0)}); },
      [](Nest& nest) { nest.store.at.emplace_back(0); }};
  Space space = *cpu_backend().space;
  space.modules.insert(space.modules.begin() + 1, [&](Schedule& schedule) {
    faults[schedule.sampler.choose("fault", {0, 1, 2, 3, 4, 5})](schedule.nest);
  });
  std::vector<Trace> traces;
  for (Random random; traces.size() < faults.size();) {
    const Trace planted{{{"s0.fault", {std::ssize(traces)}}}};
    traces.push_back(individual_of(matmul(8), space, planted, random).trace);
  }
  const Testbed testbed{
      .backend = cpu_backend(), .space = space, .link = cpu_backend().link, .seconds_to_hang = 5};
  EXPECT_THAT(testbed(matmul(8), traces).speedups,
              testing::ElementsAre(testing::Gt(0), 0, 0, 0, testing::Gt(0), 0));
}

}  // namespace
}  // namespace tensormend::test
