#include "optimizer/pipeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "onnx_io/parts.h"
#include "optimizer/prepare/prepare.h"
#include "optimizer/targets/native/native_target.h"
#include "optimizer/targets/ort/ort_target.h"
#include "optimizer/validate/validate.h"
#include "runtime/ort/feed.h"
#include "tests/support/plans.h"
#include "tests/support/scripted_measurer.h"

namespace tensormend::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// Its two convolutions collapse into one, which is wrong in the first and last column.
constexpr std::string_view kBottleneck = R"(
    x = input[1, 16, 400]  w1 = weight[96, 16, 3]  w2 = weight[16, 96, 3]
    wide = conv(x, w1, before=[1], after=[1])
    y = conv(wide, w2, before=[1], after=[1]))";

double only_the_collapse_wins(const std::string& label) {
  return label.contains("by collapse") && !label.contains("then") ? 3 : 0.1;
}

onnx_io::Model with_scaled_weights(onnx_io::Model model, double factor) {
  for (onnx_io::StoredTensor& tensor : model.graph.initializers) {
    const Array old = tensor.array;
    tensor.array =
        Array::generate(old.type, old.shape, [&](int64_t i) { return factor * old.at(i); });
  }
  return model;
}

double error_of_artifact(const Artifact& artifact, const onnx_io::Model& original,
                         const onnx_io::InputShapes& shapes = {}) {
  const Feed feed = random_feed(onnx_io::with_input_shapes(original, shapes), 7);
  return distance(Candidate{artifact}.load(runtime()).run(feed),
                  ort_runner(runtime(), original).run(feed))
      .severity();
}

bool has_part_on_ort(const Candidate& candidate) {
  const auto* plan = std::get_if<native::Plan>(&candidate.artifact);
  return plan != nullptr && std::ranges::any_of(plan->launches, [](const native::Launch& launch) {
           return std::holds_alternative<native::OrtCall>(launch.work);
         });
}

struct PipelineRig : Scripted {
  PipelineRig() {
    options.skip = {"enumerator", "toom-cook"};
    measurer.speedup = only_the_collapse_wins;
  }

  /// The result must compute the model's function, whatever else a test expects.
  Report run_for(bool plan, const onnx_io::Model& model) {
    const native::Deployment deployment;
    const Outcome outcome =
        plan ? run_pipeline(model, NativeTarget(deployment, cpu_backend(), measurer, context),
                            measurer, context)
             : run_pipeline(model, OrtTarget(context), measurer, context);
    EXPECT_LT(error_of_artifact(outcome.artifact, model, options.input_shapes), 1e-5);
    return outcome.report;
  }

  Outcome run_for_library(const onnx_io::Model& model) {
    const native::Deployment deployment;
    native::Backend backend = cpu_backend();
    backend.library.engines = [](const auto&) { return std::vector<native::LibraryCall>(); };
    Outcome outcome =
        run_pipeline(model, NativeTarget(deployment, backend, measurer, context, Wrapping::Library),
                     measurer, context);
    EXPECT_LT(error_of_artifact(outcome.artifact, model, options.input_shapes), 1e-5);
    return outcome;
  }

  onnx_io::Model bottleneck = model_of(kBottleneck);
};

struct EachTarget : PipelineRig, testing::TestWithParam<bool> {
  Report run(const onnx_io::Model& model) { return run_for(GetParam(), model); }
};

struct Pipeline : PipelineRig, testing::Test {};

INSTANTIATE_TEST_SUITE_P(Pipeline, EachTarget, testing::Bool(),
                         [](const auto& info) { return info.param ? "Plan" : "Model"; });

TEST_P(EachTarget, KeepsAWinnerWithItsCorrection) {
  const Report report = run(bottleneck);
  ASSERT_EQ(report.rewrites.size(), 1);
  const Rewrite& rewrite = report.rewrites.front();
  EXPECT_EQ(rewrite.name, "collapse");
  EXPECT_TRUE(rewrite.proof.equal());
  EXPECT_EQ(fmt::format("{}", rewrite.wrong), "[[0, 0:16, 0], [0, 0:16, 399]]");
  EXPECT_GT(rewrite.corrected_fraction, 0);
  EXPECT_THAT(report.withdrawn, IsEmpty());
  EXPECT_EQ(report.race.value_or(Race()).speedup, 2);
  EXPECT_THAT(to_json(report), testing::AllOf(HasSubstr("\"equal\""), HasSubstr("\"search\"")));
}

TEST_P(EachTarget, HasNoRewriteIfPartialMutantsAreSkipped) {
  options.skip.emplace_back("partial");
  EXPECT_THAT(run(bottleneck).rewrites, IsEmpty());
  EXPECT_THAT(measurer.jobs, Not(IsEmpty()));
}

TEST_P(EachTarget, WithdrawsAMutantThatWinsAloneAndNotInItsModel) {
  measurer.whole = [](auto&, auto&) { return ScriptedMeasurer::won_by(1.02); };
  const Report report = run(bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
  ASSERT_THAT(report.withdrawn, Not(IsEmpty()));
  EXPECT_EQ(report.withdrawn[0].reason, "the whole model is no faster with it");
}

TEST_P(EachTarget, RacesACloseCallAgain) {
  measurer.whole = [first = true](auto&, auto&) mutable {
    return std::exchange(first, false) ? ScriptedMeasurer::won_by(1, 0.2)
                                       : ScriptedMeasurer::won_by(1.2);
  };
  EXPECT_EQ(run(bottleneck).rewrites.size(), 1);
}

TEST_P(EachTarget, KeepsTheFileWithinMaxGrowth) {
  options.max_growth = 1;
  const Report report = run(bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
}

TEST_P(EachTarget, GivesNewWeightsTheSameRewritesWithoutASearch) {
  run(bottleneck);
  ASSERT_THAT(database.census(),
              Contains(testing::Pair(testing::_, Contains(testing::Key("decision")))));
  measurer.jobs.clear();
  observer.detail = [](const std::string& line) { EXPECT_THAT(line, Not(HasSubstr("collapse"))); };
  EXPECT_EQ(run(with_scaled_weights(bottleneck, -3)).rewrites.size(), 1);
  EXPECT_THAT(measurer.jobs, IsEmpty());
}

TEST_P(EachTarget, StoresNoDecisionFromABusyMachine) {
  measurer.busy = true;
  EXPECT_EQ(run(bottleneck).rewrites.size(), 1);
  for (const auto& [target, kinds] : database.census())
    EXPECT_FALSE(kinds.contains("decision") || kinds.contains("race") || kinds.contains("way"));
}

TEST_P(EachTarget, GivesAResultWhenThereIsNoTimeToSearch) {
  budget = TimeBudget(0, observer);
  const Report report = run(bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
  EXPECT_EQ(report.stop_reason, StopReason::TimeLimit);
}

TEST_F(Pipeline, MeasuresLikeLayersOnce) {
  const std::string twice = std::string(kBottleneck) + R"(
      r = pointwise(y, function=Relu)  v1 = weight[96, 16, 3]  v2 = weight[16, 96, 3]
      again = conv(r, v1, before=[1], after=[1])  z = conv(again, v2, before=[1], after=[1]))";
  EXPECT_EQ(run_for(false, model_of(twice)).rewrites.size(), 2);
  const auto is_the_collapse = [](const native::Job& job) {
    return job.label.ends_with("by collapse, 5 kernel");
  };
  EXPECT_EQ(std::ranges::count_if(measurer.jobs, is_the_collapse), 1);
}

TEST_P(EachTarget, KeepsAnExactRuleAndNamesItsNodes) {
  const Report report = run(model_of(R"(
      x = input[1, 64]  u = weight[64, 32]  v = weight[64, 32]
      a = matmul(x, u)  b = matmul(x, v)  y = mul(a, b))"));
  ASSERT_EQ(report.rewrites.size(), 1);
  EXPECT_EQ(report.rewrites[0].name, "merge-by-input");
  EXPECT_EQ(report.rewrites[0].nodes.size(), 2);
}

TEST_F(Pipeline, WithdrawsWhatExceedsTheTolerance) {
  options.tolerance = 1e-12;
  const Report report = run_for(false, bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
  ASSERT_THAT(report.withdrawn, Not(IsEmpty()));
  EXPECT_THAT(report.withdrawn[0].reason, HasSubstr("exceeds the tolerance"));
  EXPECT_THAT(run_for(true, bottleneck).notes, Contains(HasSubstr("fails its check")));
}

TEST_F(Pipeline, WithdrawsAWinnerOfTheHeatsThatLosesTheFinal) {
  measurer.whole = [first = true](auto&, auto&) mutable {
    return ScriptedMeasurer::won_by(std::exchange(first, false) ? 2 : 1);
  };
  const Report report = run_for(false, bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
  ASSERT_EQ(report.withdrawn.size(), 1);
  EXPECT_EQ(report.withdrawn[0].reason, "the gain is within the noise");
}

TEST_F(Pipeline, KeepsADynamicModelDynamic) {
  bottleneck.graph.inputs.at(0).type.dimensions =
      std::vector<onnx_io::Dimension>{{1}, {16}, {-1, "length"}};
  bottleneck.graph.outputs.at(0).type.dimensions.reset();
  options.input_shapes["x"] = {1, 16, 400};
  const auto [artifact, report] = run_pipeline(bottleneck, OrtTarget(context), measurer, context);
  EXPECT_EQ(report.rewrites.size(), 1);
  EXPECT_THAT(report.guarded_shapes, IsEmpty());
  for (const int64_t length : {400, 9}) {
    EXPECT_LT(error_of_artifact(artifact, bottleneck, {{"x", {1, 16, length}}}), 1e-5);
  }
}

TEST_F(Pipeline, GivesASlowPlanBackToOnnxRuntime) {
  measurer.whole = [](const Candidate& first, const Candidate& second) {
    const bool heat = std::holds_alternative<native::Plan>(first.artifact);
    return ScriptedMeasurer::won_by(heat ? 2 : has_part_on_ort(second) ? 1 : 0.5);
  };
  const Report report = run_for(true, bottleneck);
  EXPECT_THAT(report.rewrites, IsEmpty());
  EXPECT_THAT(report.notes, Contains(HasSubstr("reach only 0.50x")));
  EXPECT_EQ(report.plan.value_or(PlanReport{.kernels = 1}).kernels, 0);
  EXPECT_EQ(report.withdrawn.size(), 1);
}

TEST_F(Pipeline, GivesBackOnlyTheProductsThatLose) {
  measurer.whole = [](const Candidate&, const Candidate& second) {
    return ScriptedMeasurer::won_by(has_part_on_ort(second) ? 1.2 : 0.5);
  };
  measurer.ms = [](const native::Job& job) {
    return job.label == "1 MatMul" && job.build.starts_with("onnxruntime") ? 1 : 100;
  };
  const Report report = run_for(true, model_of(R"(
      x = input[1, 8, 20]  w = weight[8, 8, 1]  v = weight[20, 20]
      c = conv(x, w)  r = pointwise(c, function=Relu)  y = matmul(r, v))"));
  const PlanReport plan = report.plan.value_or(PlanReport());
  EXPECT_THAT(plan.fallback_operators, testing::ElementsAre(testing::Pair("MatMul", 1)));
  EXPECT_GT(plan.kernels + plan.library_calls, 0);
}

TEST_F(Pipeline, KeepsOnlyThePartsOfALibraryThatWin) {
  std::vector<onnx_io::Node>& nodes = bottleneck.graph.nodes;
  nodes.back().outputs = {"narrow"};
  nodes.push_back({"Softsign", {"narrow"}, {"soft"}});
  nodes.push_back({"Relu", {"soft"}, {"y"}});
  for (const bool convolutions_win : {true, false}) {
    PipelineRig rig;
    rig.measurer.speedup = [&](const std::string& label) {
      if (label.contains(" by ")) return only_the_collapse_wins(label);
      return label.contains("Conv") == convolutions_win ? 2.0 : 1.0;
    };
    const auto [artifact, report] = rig.run_for_library(bottleneck);
    EXPECT_EQ(operators_of(std::get<ModelWithLibrary>(artifact).model),
              convolutions_win ? "Part0 Softsign Relu Checkpoint0"
                               : "Conv Conv Softsign Part0 Checkpoint0");
    EXPECT_EQ(report.rewrites.size(), convolutions_win ? 1 : 0);
    EXPECT_EQ(report.withdrawn.size(), convolutions_win ? 0 : 1);
  }
}

TEST_F(Pipeline, GivesTheOriginalForALibraryThatIsSlower) {
  measurer.whole = [](const Candidate&, const Candidate& second) {
    const bool has_part = is_part(std::get<ModelWithLibrary>(second.artifact).model.graph.nodes[0]);
    return ScriptedMeasurer::won_by(has_part ? 0.5 : 1);
  };
  const auto [artifact, report] = run_for_library(bottleneck);
  EXPECT_EQ(operators_of(std::get<ModelWithLibrary>(artifact).model), "Conv Conv");
  EXPECT_THAT(report.notes, Contains(HasSubstr("reach only 0.50x")));
}

TEST_F(Pipeline, GivesBackADynamicLibraryThatIsSlowerButKeepsSuchAPlanDynamic) {
  bottleneck.graph.inputs.at(0).type.dimensions =
      std::vector<onnx_io::Dimension>{{1}, {16}, {-1, "length"}};
  bottleneck.graph.outputs.at(0).type.dimensions.reset();
  options.input_shapes["x"] = {1, 16, 400};
  measurer.whole = [](const Candidate&, const Candidate& second) {
    const auto* compiled = std::get_if<ModelWithLibrary>(&second.artifact);
    const bool has_kernels =
        compiled == nullptr || std::ranges::any_of(compiled->model.graph.nodes, onnx_io::is_part);
    return ScriptedMeasurer::won_by(has_kernels ? 0.5 : 1);
  };
  const auto [artifact, report] = run_for_library(bottleneck);
  EXPECT_EQ(operators_of(std::get<ModelWithLibrary>(artifact).model), "Conv Conv");
  EXPECT_THAT(run_for(true, bottleneck).notes, Contains(HasSubstr("They stay")));
}

TEST_F(Pipeline, SearchesAgainRatherThanTrustAWrongDecision) {
  const OrtTarget target(context);
  const Source source = target.accept(bottleneck);
  Validator validator(source.original, source.inputs, measurer, context);
  const Prepared prepared = prepare(source, target, validator, context);
  CostCache costs(prepared.import, prepared.traits, measurer);
  const PieceMutants found = search_mutants(find_pieces(costs.import), costs, context).at(0);
  ProvedMutant uncorrected = found.fastest.at(0);
  uncorrected.correction.program = uncorrected.mutant.program;
  const Replacement wrong =
      Replacement::of(prepared.import, found.group, found.group.pieces.front(), uncorrected);
  const Decision decision{.selection = {{{wrong.output, wrong.program}}, {wrong}}};
  StoredDecision(costs, true, measurer, context).remember(decision);

  EXPECT_GT(run_for(false, bottleneck).rewrites.at(0).corrected_fraction, 0);
  // The check of the whole model would have stopped it too.
  const Validated result =
      Validation(prepared, target, validator, measurer, context).deliver({decision});
  EXPECT_TRUE(result.decision.selection.empty());
  EXPECT_THAT(result.decision.withdrawn.at(0).reason, HasSubstr("has an error of"));
}

TEST_F(Pipeline, TheValidatorRefusesWhatDiffersAndRacesOnlyWhatDoesNot) {
  Validator validator(bottleneck, {}, measurer, context);
  const auto judged = [&](double factor) {
    Candidate candidate{with_scaled_weights(bottleneck, factor)};
    return validator.judge(candidate, &validator.original(), Allowance::Plan, Stakes::Final);
  };
  EXPECT_EQ(judged(1).pace, Pace::Faster);
  EXPECT_FALSE(judged(1.001).close_enough());
  EXPECT_FALSE(judged(1.001).race);
  EXPECT_FALSE(
      validator.judge_cleanups(bottleneck, with_scaled_weights(bottleneck, 1.001)).close_enough());
}

TEST_F(Pipeline, ChecksNothingWithOutputsThatAreNeverFinite) {
  onnx_io::Model model = model_of("x = input[4] y = pointwise(x, function=Abs)");
  model.graph.nodes = {{"Sub", {"x", "x"}, {"zero"}}, {"Div", {"zero", "zero"}, {"y"}}};
  const Validator validator(model, {}, measurer, context);
  EXPECT_FALSE(validator.can_check());
  EXPECT_THAT(validator.obstacle(), HasSubstr("\"y\" has no finite value"));
}

}  // namespace
}  // namespace tensormend::test
