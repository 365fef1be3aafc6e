// CTest runs these twice: on a GPU if there is one, and on the double.

#include <gmock/gmock.h>

#include <cstdlib>
#include <future>

#include "compiler/frontend/operators.h"
#include "mltp/parse.h"
#include "runtime/measure/distance.h"
#include "runtime/plan/session.h"
#include "tests/support/gpu_cases.h"
#include "tests/support/sketch.h"

namespace tensormend::test {
namespace {

using namespace native;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kLayers =
    "x = input[1, 64, 9, 10] w = weight[64, 64, 3, 3] b = weight[64] v = weight[40, 6] "
    "c = conv(x, w, b, before=[1, 0], after=[1, 0]) r = pointwise(c, function=Relu) "
    "z = concat(r, r, r, r, r, axis=3) m = matmul(z, v) y = pointwise(m, function=LeakyRelu)";

class OnAGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend = cuda_backend();
    } catch (const SystemError& error) {
      ASSERT_EQ(std::getenv("DOUBLE_FAULT"), nullptr)
          << error.what();  // CTest sets it for the double.
      GTEST_SKIP() << error.what();
    }
  }

  void check(const std::vector<GpuCase>& cases) const {
    for (const GpuCase& given : cases) {
      SCOPED_TRACE(given.name);
      const std::vector<Plan> plans = given.plans(backend);
      std::string kinds;
      for (const Launch& launch : plans.front().launches) kinds += "KL?C"[launch.work.index()];
      EXPECT_TRUE(given.launches.empty() || kinds == given.launches) << to_text(plans.front());
      for (const Plan& plan : plans)
        EXPECT_LT(given.error_of(plan), GpuCase::kTolerance) << to_text(plan);
    }
  }

  [[nodiscard]] Plan layers_plan() const { return layers.plans(backend).front(); }

  Backend backend;
  GpuCase layers = gpu_case("layers", parse(kLayers));
};

TEST_F(OnAGpu, EachVariantOfEachTellingCaseIsRight) { check(telling_cases()); }
TEST_F(OnAGpu, EachVariantOfEachConvolutionEqualsTheEvaluator) { check(convolution_cases()); }
TEST_F(OnAGpu, EachVariantOfEachMatmulEqualsTheEvaluator) { check(matmul_cases()); }
TEST_F(OnAGpu, EachVariantOfEachKernelEqualsTheEvaluator) { check(kernel_cases()); }

TEST_F(OnAGpu, EachNativeOperatorIsRight) {
  const std::vector<GpuCase> cases = operator_cases();
  EXPECT_EQ(cases.size(), native_operators().size() - quantized_operators().size() + 3);
  check(cases);
}

TEST_F(OnAGpu, Tf32RoundsOnlyALittle) {
  const Backend rough = cuda_backend(true);
  for (const GpuCase& given : chain(convolution_cases(), std::vector{layers})) {
    const LoweredModule lowered = lower_graph(given.graph, rough);
    EXPECT_LT(given.error_of(make_plan(rough, lowered, given.constants)), 3e-3) << given.name;
  }
}

TEST_F(OnAGpu, AnIndexOutsideItsTableFailsTheRun) {
  const std::vector<GpuCase> cases = operator_cases();
  GpuCase gather =
      *std::ranges::find_if(cases, [](const GpuCase& c) { return c.name.contains("gather"); });
  Array& indices = gather.inputs.at("indices");
  indices = Array::generate(indices.type, indices.shape, [](int64_t) { return 99; });
  EXPECT_THAT([&] { return gather.error_of(gather.plans(backend).front()); },
              ThrowsMessage<InputError>(HasSubstr("the index 99")));
}

TEST_F(OnAGpu, SessionsRunAtOnceAndTimingChangesNoResult) {
  const Plan plan = layers_plan();
  const auto error = [&] {
    PlanSession session(plan);
    session.set_input("x", layers.inputs.at("x"));
    EXPECT_GT(session.time(), 0);
    EXPECT_THAT(profile(session, 2), testing::Each(testing::Gt(0)));
    session.run();
    return distance(std::vector{session.output(0)}, layers.outputs).severity();
  };
  std::future<double> other = std::async(std::launch::async, error);
  EXPECT_LT(error(), GpuCase::kTolerance);
  EXPECT_LT(other.get(), GpuCase::kTolerance);
}

TEST_F(OnAGpu, AnEngineThatThisCudnnLacksIsReplacedWithAWarningAndNeverByTf32) {
  Plan plan = layers_plan();
  EXPECT_THAT(PlanSession(plan).warnings(), testing::IsEmpty());
  const Plan rough = layers.plans(cuda_backend(true)).front();
  const auto convolves = [](const Launch& launch) { return launch.label.contains("engine"); };
  for (const std::string& engine :
       {std::string("9999"),
        std::get<LibraryCall>(std::ranges::find_if(rough.launches, convolves)->work).engine}) {
    std::get<LibraryCall>(plan.launches.front().work).engine = engine;
    EXPECT_LT(layers.error_of(plan), GpuCase::kTolerance);
    EXPECT_THAT(PlanSession(plan).warnings(), testing::ElementsAre(HasSubstr(engine)));
  }
}

TEST_F(OnAGpu, ADynamicPlanFollowsItsShapesInEachVariant) {
  Sketch s;
  s.input("x", {"n", 8, "h", "w"});
  const std::string wide =
      s.add("Conv", {"x", s.weights({8, 8, 3, 3}), s.weights({8})}, {{"pads", Shape{1, 1, 1, 1}}});
  s.output(s.add("Concat",
                 {s.add("Relu", {wide}), s.add("Conv", {"x", s.weights({3, 8, 1, 1})}),
                  s.add("Add", {wide, "x"})},
                 {{"axis", int64_t{1}}}));
  const std::vector<std::pair<onnx_io::Model, std::vector<Shape>>> models{
      {s.model,
       {{1, 8, 6, 4}, {2, 8, 5, 7}, {1, 8, 1, 1}, {1, 8, 6, 4}, {1, 8, 9, 3}, {2, 8, 5, 7}}},
      {encoder_layer("n", "t"), {{1, 19, 32}, {2, 1, 32}, {3, 70, 32}, {2, 1, 32}, {1, 300, 32}}}};
  for (const auto& [model, shapes] : models) {
    const std::vector sizes =
        each(shapes, [](const Shape& x) { return onnx_io::InputShapes{{"x", x}}; });
    const GpuCase given = model_case("", dynamic_import(model, sizes[0]), feed_at(model, sizes[0]))
                              .value_or(GpuCase());
    for (const Plan& plan : given.plans(backend)) {
      EXPECT_THAT(to_text(plan), HasSubstr("it takes other shapes"));
      expect_alike(plan_runner(plan, {}), model, sizes);
    }
  }
}

TEST_F(OnAGpu, ABatchMayBeLongerThanAGrid) {
  Sketch s;
  s.input("x", {"n", 32, 2});
  s.output(s.add("MatMul", {s.weights({2, 32}), "x"}));
  const GpuCase given = model_case("", dynamic_import(s.model, {{"x", {2, 32, 2}}}),
                                   feed_at(s.model, {{"x", {65540, 32, 2}}}))
                            .value_or(GpuCase());
  EXPECT_LT(given.error_of(given.plans(backend).front()), GpuCase::kTolerance);
}

TEST_F(OnAGpu, AComputedIndexOutsideItsTableFailsTheRun) {
  Sketch s;
  s.input("i", {3}, ElementType::Int64);
  s.output(s.add("Gather", {s.weights({5, 4}), s.add("Add", {"i", "i"})}));
  GpuCase given = model_case("", onnx_io::import_model(s.model), {{"i", Array::list({0, 2, -1})}})
                      .value_or(GpuCase());
  check({given});
  given.inputs["i"] = Array::list({0, 3, 0});
  EXPECT_THAT([&] { return given.error_of(given.plans(backend).front()); },
              ThrowsMessage<InputError>(HasSubstr("the index 6")));
}

TEST_F(OnAGpu, APlanForAnotherGpuOrTooLargeIsRefused) {
  Plan plan = layers_plan();
  plan.arena_bytes = size_t{1} << 45;
  EXPECT_THAT([&] { PlanSession{plan}; }, ThrowsMessage<SystemError>(HasSubstr("out of memory")));
  plan.architecture = "sm_35";
  EXPECT_THAT([&] { PlanSession{plan}; }, ThrowsMessage<InputError>(HasSubstr("needs sm_35")));
  EXPECT_LT(layers.error_of(layers_plan()), GpuCase::kTolerance);
}

class OnTheDouble : public OnAGpu {
 protected:
  void SetUp() override {
    OnAGpu::SetUp();
    if (!backend.device.name.contains("double")) GTEST_SKIP() << "CTest runs it on the double";
  }

  [[nodiscard]] bool fails(const Plan& plan) const try {
    return !(layers.error_of(plan) < GpuCase::kTolerance);
  } catch (const std::runtime_error&) {
    return true;
  }
};

TEST_F(OnTheDouble, FaultsThatArePlantedInAPlanAreSeen) {
  const Plan good = layers_plan();
  ASSERT_FALSE(fails(good));
  const auto conv = [](Plan& plan) -> LibraryCall& {
    return std::get<LibraryCall>(plan.launches.front().work);
  };
  const auto matmul = [](Plan& plan) -> LibraryCall& {
    return std::get<LibraryCall>(plan.launches.rbegin()[1].work);
  };
  const auto kernel = [](Plan& plan) -> KernelCall& {
    return std::get<KernelCall>(plan.launches.back().work);
  };
  const std::map<std::string, std::function<void(Plan&)>> faults{
      {"pads on one side",
       [&](Plan& plan) { conv(plan).before = {2, 0}, conv(plan).after = {0, 0}; }},
      {"an early Relu", [&](Plan& plan) { conv(plan).relu = true; }},
      {"channels last", [&](Plan& plan) { conv(plan).weights.strides = {576, 1, 192, 64}; }},
      {"TF32 in cuDNN", [&](Plan& plan) { conv(plan).tf32 = true, conv(plan).engine = ""; }},
      {"TF32 in cuBLAS", [&](Plan& plan) { matmul(plan).tf32 = true; }},
      {"transposed weights", [&](Plan& plan) { matmul(plan).weights.strides = {0, 0, 1, 40}; }},
      {"a small grid", [&](Plan& plan) { kernel(plan).threads /= 2; }},
      {"a large block", [&](Plan& plan) { kernel(plan).threads *= 2; }},
      {"swapped buffers", [&](Plan& plan) { std::ranges::reverse(kernel(plan).buffers); }},
      {"swapped launches",
       [&](Plan& plan) { std::swap(plan.launches.front(), plan.launches.back()); }},
  };
  for (const auto& [name, plant] : faults) {
    Plan plan = good;
    plant(plan);
    EXPECT_TRUE(fails(plan)) << name;
  }
}

TEST_F(OnTheDouble, FaultsThatArePlantedInTheCallsAreSeen) {
  const Plan plan = layers_plan();
  for (const char* fault : {"swapped factors", "flipped kernel", "no stream", "no wait", ""}) {
    setenv("DOUBLE_FAULT", fault, 1);
    EXPECT_EQ(fails(plan), *fault != '\0') << fault;
  }
}

TEST_F(OnTheDouble, TheTellingCasesSeeWhatTheOthersWouldMiss) {
  const std::vector<GpuCase> cases = telling_cases();
  const std::vector plans = each(cases, [&](const GpuCase& given) {
    return make_plan(backend, lower_graph(given.graph, backend), given.constants);
  });
  for (const char* fault : {"TF32 if fused", "TF32 if grouped", "no residual", "no barrier", ""}) {
    setenv("DOUBLE_FAULT", fault, 1);
    const auto is_right = [](const GpuCase& given, const Plan& plan) {
      return given.error_of(plan) < GpuCase::kTolerance;
    };
    EXPECT_EQ(std::ranges::equal(cases, plans, is_right), *fault == '\0') << fault;
  }
}

TEST_F(OnTheDouble, SessionsThatEndBreakNoCaptureOfAnotherThread) {
  const Plan plan = layers_plan();
  setenv("DOUBLE_FAULT", "a slow capture", 1);
  const auto come_and_go = [&] {
    for (int i = 0; i < 5; ++i) EXPECT_FALSE(fails(plan));
  };
  std::future<void> other = std::async(std::launch::async, come_and_go);
  come_and_go();
  other.get();
}

TEST_F(OnTheDouble, ColdWeightsComeFromMemoryEachTime) {
  constexpr double kStallMs = 60'000;
  EXPECT_TRUE(backend.evicts);
  setenv("DOUBLE_FAULT", "a slow memory", 1);
  PlanSession session = session_on_zeros(layers_plan());
  for (int i = 0; i < 2; ++i) {
    EXPECT_LT(session.time(Weights::Warm), kStallMs);
    EXPECT_GE(session.time(Weights::Cold), kStallMs);
  }
}

TEST_F(OnTheDouble, EachRecentShapeKeepsItsGraph) {
  const onnx_io::Model model = encoder_layer("n", "t");
  const auto at = [&](int64_t tokens) { return feed_at(model, {{"x", {1, tokens, 32}}}); };
  const GpuCase given =
      model_case("", dynamic_import(model, {{"x", {1, 5, 32}}}), at(5)).value_or(GpuCase());
  const Runner runner =
      plan_runner(make_plan(backend, lower_graph(given.graph, backend), given.constants), {});
  for (const int64_t tokens : {5, 6, 90, 6, 90}) runner.run(at(tokens));
  setenv("DOUBLE_FAULT", "no new graph", 1);
  for (const int64_t tokens : {6, 90, 7}) EXPECT_NO_THROW(runner.run(at(tokens)));
  EXPECT_LT(distance(runner.run(at(5)), given.outputs).severity(), GpuCase::kTolerance);
  EXPECT_THROW(runner.run(at(7)), SystemError);
}

}  // namespace
}  // namespace tensormend::test
