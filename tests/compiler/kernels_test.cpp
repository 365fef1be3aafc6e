#include <gmock/gmock.h>

#include <cmath>
#include <ranges>

#include "compiler/cpu/backend.h"
#include "compiler/cpu/print_c.h"
#include "compiler/cuda/backend.h"
#include "compiler/frontend/from_program.h"
#include "corrector/correct.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "mutant_generator/generator.h"

#include "compiler/codegen/shared_sums.h"
#include "compiler/tuner/workload.h"
#include "mutant_generator/bilinear.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"
#include "tests/support/sanitized.h"

namespace tensormend::test {
namespace {

using namespace native;

/// Each task's launches from a random trace, and from mutations of it.
std::vector<Launch> traced_launches(LoweredModule& lowered, const tuner::Space& space,
                                    const Backend& backend) {
  tuner::Random random(pick(0, 1 << 30));
  std::vector<Launch> launches;
  for (const Task& task : lowered.tasks) {
    tuner::Trace trace = replay(space, task.group, lowered.values, {}, random).trace;
    for (int64_t left = pick(0, 12); left > 0; --left) {
      trace = replay(space, task.group, lowered.values, mutated(trace, random), random).trace;
    }
    RC_LOG() << fmt::format("{}\n", fmt::join(trace.steps, "; "));
    launches.append_range(variant_of(trace, task.group, space, lowered, backend));
  }
  return launches;
}

struct Setting {
  const char* name;
  bool gpu;
  bool traced;
};
std::ostream& operator<<(std::ostream& out, const Setting& setting) { return out << setting.name; }

/// For a GPU, or else a random instruction set, with random variants and sizes of blocks, or
/// traces.
void check_under_asan(const Tensor& linear, const Setting& setting) {
  const bool gpu = setting.gpu;
  // A result that is all padding would make any rounding an infinite relative error.
  const Tensor program =
      logged(linear->dynamic ? linear : make(Add{}, {linear, weight("offset", linear->shape)}));
  const cpu::Isa& isa = cpu::instruction_sets()[pick(0, std::ssize(cpu::instruction_sets()) - 1)];
  RC_PRE(isa.available());
  // Small tensors fill a small GPU, and so get the schedules of large ones.
  Backend backend = gpu ? cuda::backend({.cores = pick(0, 2) == 0 ? 132 : 1}, pick(0, 1) == 0)
                        : cpu::backend(isa, 2);
  if (!gpu)
    backend.block_sizes = [](int64_t rows, double, double) { return Shape{pick(1, rows), 0}; };
  backend.library.engines = [](const LibraryCall&) { return std::vector<LibraryCall>(); };
  LoweredModule lowered = lower_graph(graph_of(program), backend, Variants::All);
  std::vector<size_t> picks;
  for (const Task& task : lowered.tasks) picks.push_back(pick(0, std::ssize(task.variants) - 1));
  const std::vector<Launch> launches =
      setting.traced
          ? traced_launches(lowered, gpu ? tuner::cuda_space() : tuner::cpu_space(isa, 2), backend)
          : launches_of(lowered, picks);
  std::vector<Binding> sizes(program->dynamic ? 8 : 0);
  for (Binding& size : sizes) size = random_sizes(program);
  RC_ASSERT(fault_under_asan(program, lowered, launches, gpu ? nullptr : &isa, sizes) == "");
}

/// Each case runs a compiler, so there are a sixteenth as many as RC_PARAMS asks for.
void check_a_few(const Setting& setting, const std::function<Tensor()>& generate) {
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess /= 16;
  const auto result = rc::detail::checkTestable([&] { check_under_asan(generate(), setting); },
                                                rc::detail::TestMetadata{}, parameters);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  FAIL() << message.str();
}

TEST(DynamicKernels, GiveTheEvaluatorsResultsAtAnyExtentsUnderAsan) {
  check_a_few({}, random_dynamic_network);
  check_a_few({.gpu = true}, random_dynamic_network);
  check_a_few({}, [] { return make(Pointwise{"Abs"}, {random_dynamic_network()}); });
}

int64_t odd_count() { return *rc::gen::element<int64_t>(1, 3, 5, 8, 9, 17, 19, 36, 37); }

/// Its channels and filters fill some registers, and part of another.
Tensor wide_conv(const Tensor& x) {
  const size_t axes = x->shape.size() - 2;
  const int64_t channels = x->shape[1];
  const int64_t groups = pick(0, 3) == 0 ? channels : 1;
  const Shape taps(axes, pick(1, 3));
  const Window window{.strides = Shape(axes, pick(0, 3) == 0 ? 2 : 1),
                      .before = Shape(axes, pick(1, 2)),
                      .after = Shape(axes, 1),
                      .groups = groups};
  const int64_t filters = groups == 1 ? odd_count() : groups * pick(1, 2);
  const Shape shape = chain(Shape{filters, channels / groups}, taps);
  return make(Conv{window}, {x, weight(fmt::format("w{}", fmt::join(shape, "_")), shape),
                             weight(fmt::format("b{}", filters), {filters})});
}

Tensor wide_images() {
  return input("x", pick(0, 2) == 0 ? Shape{pick(1, 2), odd_count(), pick(3, 41)}
                                    : Shape{pick(1, 2), odd_count(), pick(3, 11), pick(3, 11)});
}

Tensor activated(const Tensor& x) {
  return make(
      Pointwise{.function = std::string(functions()[pick(0, std::ssize(functions()) - 1)].name)},
      {x});
}

using KernelsUnderAsan = testing::TestWithParam<Setting>;
INSTANTIATE_TEST_SUITE_P(, KernelsUnderAsan,
                         testing::Values(Setting{"Cpu", false, false}, Setting{"Cuda", true, false},
                                         Setting{"CpuTraces", false, true},
                                         Setting{"CudaTraces", true, true}),
                         testing::PrintToStringParamName());

TEST_P(KernelsUnderAsan, RandomProgramsEqualTheEvaluator) {
  check_a_few(GetParam(), random_program);
}

TEST_P(KernelsUnderAsan, RandomNetworksEqualTheEvaluator) {
  check_a_few(GetParam(), [] {
    const Tensor first = activated(wide_conv(wide_images()));
    Tensor x = pick(0, 1) == 0 ? first : random_view(first);
    x = pick(0, 3) == 0 ? random_conv_transpose(x) : wide_conv(x);
    if (pick(0, 2) == 0) x = make(Concat{pick(0, 2)}, {x, activated(x)});
    if (pick(0, 2) == 0) x = make(Sum{{pick(1, 2)}}, {x});
    return x->shape == first->shape ? make(Mul{}, {x, first}) : random_view(x);
  });
}

TEST_P(KernelsUnderAsan, PatchedMutantsEqualTheEvaluator) {
  check_a_few(GetParam(), [] {
    const Tensor x = wide_images();
    const Tensor piece = pick(0, 4) == 0 ? random_conv_transpose(x) : wide_conv(x);
    const std::vector<Mutant> mutants =
        generate_mutants(piece, std::vector<std::string>{"enumerator", "slabs"});
    RC_PRE(!mutants.empty());
    Tensor y = mutants[pick(0, std::ssize(mutants) - 1)].program;
    if (pick(0, 1) == 0) y = correct(piece, y, std::vector<Box>{random_box(y->shape)}).program;
    y = make(Add{}, {y, input("skip", y->shape)});
    return pick(0, 1) == 0 ? y : wide_conv(make(Pointwise{.function = "Relu"}, {y}));
  });
}

TEST_P(KernelsUnderAsan, StagesThatShareRowsEqualTheEvaluator) {
  check_a_few(GetParam(), [] {
    const Shape shape{pick(1, 3), pick(2, 19), pick(0, 3) == 0 ? pick(500, 700) : odd_count()};
    Tensor x = activated(input("x", shape));
    if (pick(0, 1) == 0)
      x = make(MatMul{},
               {input("q", {shape[0], shape[1], 5}), input("k", {shape[0], 5, shape[2]})});
    const Tensor y =
        make(Mul{},
             {x, reshape(make(Sum{{2}}, {make(Pointwise{"Abs"}, {x})}), {shape[0], shape[1], 1})});
    return pick(0, 1) == 0 ? y : make(MatMul{}, {y, input("v", {shape[0], shape[2], 9})});
  });
}

TEST_P(KernelsUnderAsan, APlantedFaultIsSeen) {
  const Tensor program = parse("x = input[3, 19] y = pointwise(x, function=Relu)");
  const auto fault_after = [&](const std::function<void(Nest&)>& damage) {
    LoweredModule lowered = GetParam().gpu
                                ? lower_graph(graph_of(program), cuda::backend({}, false))
                                : lowered_module(program);
    damage(lowered.kernels.begin()->second.nests.front());
    return fault_under_asan(program, lowered, launches_of(lowered),
                            GetParam().gpu ? nullptr : &cpu::best_isa());
  };
  EXPECT_EQ(fault_after([](Nest&) {}), "");
  EXPECT_THAT(fault_after([](Nest& nest) { nest.store.at[0] = nest.store.at[0] + 1; }),
              testing::HasSubstr("AddressSanitizer"));
  EXPECT_THAT(fault_after([](Nest& nest) { nest.store.where.require(nest.store.at[0] - 1); }),
              testing::HasSubstr("the error is"));
}

TEST(Kernels, ImagesWithChannelsFirstMoveInRunsOrUnderMasks) {
  const std::string planes =
      "x = input[1, 17, 32, 32] w = weight[19, 17, 3, 3] y = conv(x, w, before=[1, 1], after=[1, "
      "1])";
  const std::string signal =
      "x = input[2, 18, 45] w = weight[17, 18, 5] y = conv(x, w, before=[2], after=[2])";
  const std::string doubling =
      "x = input[1, 3, 5, 35] w = weight[3, 4, 2, 2] y = conv_transpose(x, w, strides=[2, 2])";
  const std::vector<std::pair<Tensor, std::string_view>> cases{
      {corrected_mutant(parse(planes), "F(3,3) on axis 2, F(4,3) on axis 3, as matmul"),
       "load_run(b"},
      {corrected_mutant(parse(signal), "F(8,5) on axis 2, as matmul"), "store_run((vec"},
      {corrected_mutant(parse(doubling), "output phases, as conv"), "store_run((vec"},
      {parse("x = input[37, 21] y = view[21, 37](x, at=[i1, i0])"), "load_run(b"},
      {parse("x = input[1, 3, 9, 35] w = weight[6, 1, 5, 5] y = conv(x, w, groups=3, before=[2, "
             "2], after=[2, 2])"),
       "load_where(t"}};
  for (const cpu::Isa& isa : cpu::instruction_sets()) {
    if (!isa.available() || isa.without_vnni != nullptr) continue;
    for (const auto& [program, call] : cases) {
      const LoweredModule lowered = lower_graph(graph_of(program), cpu::backend(isa, 2));
      std::string text;
      for (const auto& [symbol, kernel] : lowered.kernels)
        text += cpu::print_c(kernel, symbol, isa);
      // With four lanes a run does not always pay.
      EXPECT_TRUE(text.contains(call) || isa.lanes == 4) << call << " for " << isa.name;
      EXPECT_EQ(fault_under_asan(program, lowered, launches_of(lowered), &isa), "") << isa.name;
    }
  }
  for (const auto& [program, call] : cases)
    EXPECT_LT(error_against(plan_of(lowered_module(program)), program), 2e-5);
}

TEST(Kernels, EachVariantOfALargeLayerEqualsTheEvaluator) {
  const Tensor conv = parse(
      "x = input[1, 37, 45, 43] w = weight[35, 37, 3, 3] b = weight[35] y = conv(x, w, b, "
      "before=[1, 1], after=[1, 1])");
  const Tensor grouped = parse(
      "x = input[1, 32, 9, 9] v = weight[32, 32, 1, 1] w = weight[32, 4, 3, 3] u = weight[5, 32, "
      "1, 1] a = conv(x, v) b = conv(a, w, before=[1, 1], groups=8) r = pointwise(b, "
      "function=Relu) y = conv(r, u)");
  const Tensor dense = parse(
      "x = input[37, 301] w = weight[301, 530] b = weight[530] m = matmul(x, w) y = add(m, b)");
  int library_calls = 0;
  for (const Tensor& program :
       {conv,
        corrected_mutant(
            conv, "F(4,3) on axis 2, F(4,3) on axis 3, whole tiles only, as matmul axis by axis"),
        grouped, dense}) {
    const LoweredModule lowered = lowered_module(program, Variants::All);
    for (const std::vector<size_t>& picks : picks_of_each_variant(lowered)) {
      const Plan plan = plan_of(lowered, picks);
      EXPECT_LT(error_against(plan, program), 2e-5) << to_text(plan);
      library_calls += to_text(plan).contains("\nlibrary") ? 1 : 0;
    }
  }
  EXPECT_GE(library_calls, 2);
}

TEST(Kernels, ADepthwiseLayerRunsWithItsNeighboursOnBlocksOfRows) {
  Backend backend = cpu::backend(cpu::best_isa(), 2);
  backend.cached_bytes = 0;
  backend.block_sizes = [](int64_t, double, double) { return Shape{3}; };
  for (const char* window :
       {"before=[1, 1], after=[1, 1]", "strides=[2, 2], dilations=[2, 1], before=[3, 0]"}) {
    const Tensor block =
        parse(fmt::format("x = input[1, 3, 14, 7] u = weight[9, 3, 1, 1] v = weight[9, 1, 3, 3] w "
                          "= weight[4, 9, 1, 1] "
                          "a = conv(x, u) r = pointwise(a, function=Sigmoid) b = conv(r, v, "
                          "groups=9, {}) y = conv(b, w)",
                          window));
    const LoweredModule lowered = lower_graph(graph_of(block), backend);
    EXPECT_EQ(launches_of(lowered).size(), 1);
    EXPECT_EQ(fault_under_asan(block, lowered, launches_of(lowered), &cpu::best_isa()), "");
  }
}

TEST(Kernels, StrassensResultIsStoredStraightIntoTheImage) {
  const Tensor conv =
      parse("x = input[1, 256, 9, 9] w = weight[256, 256, 1, 1] b = weight[256] y = conv(x, w, b)");
  const Plan plan =
      plan_of(lowered_module(corrected_mutant(conv, "Strassen, Strassen, as matmul axis by axis")));
  EXPECT_EQ(plan.launches.size(), 3);
  EXPECT_LT(error_against(plan, conv), 2e-6);
}

TEST(SharedSums, HalveAToomCookTransformAndKeepItsMatrix) {
  const auto is_six_by_three = [](const Bilinear& f) { return f.outputs() == 6 && f.taps() == 3; };
  const Literal transform =
      *std::ranges::find_if(fast_filters(), is_six_by_three)->output->as<Literal>();
  const std::vector matrix(std::from_range,
                           std::views::transform(transform.values, &Rational::to_double));
  const auto [shared, rows] = SharedSums::of(matrix, 8);
  for (size_t column = 0; column < 8; ++column) {
    std::vector<double> variables(8);
    variables[column] = 1;
    size_t additions = 0;
    for (const SharedSums::Sum& sum : chain(shared, rows)) {
      double value = 0;
      for (const auto& [variable, coefficient] : sum) value += coefficient * variables.at(variable);
      variables.push_back(value);
      additions += sum.size() - 1;
    }
    for (size_t row = 0; row < 6; ++row)
      EXPECT_EQ(variables[8 + shared.size() + row], matrix[row * 8 + column]);
    EXPECT_LE(additions, 20);
  }
}

TEST(Kernels, EachFunctionIsAccurateOverTheWholeRange) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> points{0, kInfinity, std::nanf("")};
  for (int i = -1200; i < 1200; ++i)
    points.push_back((i % 2 == 0 ? 1.0F : -1.0F) * std::exp2(static_cast<float>(i) / 50));
  const Array x = Array::of({std::ssize(points)}, points);
  for (const Function& function : functions()) {
    const Tensor program =
        make(Pointwise{.function = std::string(function.name)}, {input("x", x.shape)});
    const Array actual = plan_runner(plan_of(lowered_module(program)), {}).run({{"x", x}}).front();
    for (int64_t i = 0; i < x.size(); ++i) {
      const double wanted = function.apply(x.at(i), function.default_alpha);
      const double slack = 1e-6 * std::abs(wanted) + (function.name == "HardSwish" ? 1e-6 : 1e-37);
      ASSERT_THAT(actual.at(i),
                  testing::NanSensitiveDoubleNear(wanted, std::isfinite(slack) ? slack : 0))
          << function.name << " of " << x.at(i);
    }
  }
}

}  // namespace
}  // namespace tensormend::test
