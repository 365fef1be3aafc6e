#include <gmock/gmock.h>

#include <future>

#include "base/npy.h"
#include "base/scratch_folder.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "runtime/measure/distance.h"
#include "runtime/plan/file.h"
#include "tests/support/models.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kProgram = "x = input[1, 4] w = weight[4, 3] y = matmul(x, w)";

std::string bytes_of(const Plan& plan) {
  const ScratchFolder folder;
  OutputFile file(folder.path() / "a.plan");
  write_plan(plan, file);
  return folder.read("a.plan");
}

Plan read_bytes(std::string_view bytes) {
  return read_plan(ScratchFolder().write("a.plan", bytes));
}

auto is_refused_as(const char* words) { return ThrowsMessage<InputError>(HasSubstr(words)); }

TEST(PlanSession, RunsAsItsHeaderShows) {
  PlanSession session(read_bytes(bytes_of(plan_of("x = input[1, 4] y = mul(x, x)"))));
  session.set_input("x", Array::of({1, 4}, {1, 2, 3, 4}));
  session.run();
  const Array y = session.output(0);
  EXPECT_THAT(y.integers(), testing::ElementsAre(1, 4, 9, 16));
}

TEST(PlanSession, DerivesWeightsInFloat64FromThoseThatTheFileKeeps) {
  // In float32 the first sum would lose the small weight.
  const Tensor program =
      parse("w = weight[3, 4000] g = literal[12, 3](values=[" +
            fmt::to_string(fmt::join(std::vector<std::string>(36, "1/3"), ", ")) +
            "]) x = input[12, 4000] t = transform(g, w, axis=0) y = mul(x, t)");
  Array weights = Array::generate(ElementType::Float, {3, 4000},
                                  [](int64_t i) { return std::array{3e9, 3.0, -3e9}[i / 4000]; });
  const std::string file = bytes_of(
      make_plan(cpu_backend(), lowered_module(program), [&](const Tensor&) { return weights; }));
  EXPECT_LT(file.size(), 2 * weights.bytes.size());
  PlanSession session(with_threads(read_bytes(file), 3));
  session.set_input("x", Array::of({12, 4000}, std::vector<float>(48000, 1)));
  session.run();
  EXPECT_NEAR(session.output(0).at(47999), 1, 1e-6);
}

TEST(PlanSession, DerivesALargeProductOfWeightsAndStoresASmallOne) {
  for (const int columns : {3, 600}) {
    const Tensor program = parse(fmt::format(
        "a = weight[600, 5] b = weight[5, {}] x = input[2, 600] w = matmul(a, b) y = matmul(x, w)",
        columns));
    const Plan plan = plan_of(lowered_module(program));
    EXPECT_LT(plan.constants.size(), 100'000);
    EXPECT_EQ(plan.temporary_bytes > 0 || plan.derived_bytes > 1'000'000, columns == 600);
    EXPECT_LT(error_against(plan, program), 1e-6);
  }
}

TEST(PlanSession, RefusesWrongAndMissingInputs) {
  PlanSession session(plan_of(kProgram));
  EXPECT_THAT([&] { session.run(); }, is_refused_as("is missing"));
  EXPECT_THAT([&] { session.set_input("z", Array::of({1, 4}, {1, 2, 3, 4})); },
              is_refused_as("no input"));
  EXPECT_THAT([&] { session.set_input("x", Array::of({4}, {1, 2, 3, 4})); },
              is_refused_as("must be float32[1, 4]"));
  EXPECT_THAT([&] { session.set_input("x", Array::of({1, 4}, {1})); },
              is_refused_as("has 4 bytes"));
}

TEST(PlanSession, SeveralRunAtOnce) {
  const Tensor program =
      corrected_mutant(parse("x = input[1, 24, 70, 70] w = weight[24, 24, 3, 3] y = conv(x, w)"),
                       "F(2,3) on axis 2, F(2,3) on axis 3, as matmul");
  const Plan plan = plan_of(lowered_module(program));
  ASSERT_THAT(to_text(plan), HasSubstr("in blocks of"));
  const auto worst_error = [&](const char* seed) {
    const Array x = evaluated(input(seed, plan.inputs[0].shape));
    const Array expected = evaluated(program, {{"x", x}});
    PlanSession session(plan);
    session.set_input("x", x);
    double worst = 0;
    for (int run = 0; run < 30; ++run) {
      session.run();
      worst = std::max(worst, distance(std::vector{session.output(0)}, {&expected, 1}).severity());
    }
    return worst;
  };
  std::vector<std::future<double>> errors;
  for (const char* seed : {"a", "b", "c"})
    errors.push_back(std::async(std::launch::async, worst_error, seed));
  for (std::future<double>& error : errors) EXPECT_LT(error.get(), 1e-5);
}

TEST(PlanFile, AnyChangedByteOrCutIsRefused) {
  const std::string bytes = bytes_of(plan_of(kProgram));
  EXPECT_LT(error_against(read_bytes(bytes), parse(kProgram)), 1e-6);
  for (size_t i = 0; i < bytes.size(); i += i < 100 ? 1 : 97) {
    std::string changed = bytes;
    changed[i] ^= 1;
    EXPECT_THROW(read_bytes(changed), InputError) << i;
    EXPECT_THAT([&] { read_bytes(bytes.substr(0, i + 1)); }, is_refused_as("truncated")) << i;
  }
  EXPECT_THAT([&] { read_bytes(bytes + "x"); }, is_refused_as("damaged"));
}

TEST(PlanFile, AForeignOrInconsistentPlanIsRefusedByName) {
  const auto load_after = [](const std::function<void(Plan&)>& change) {
    Plan plan = plan_of(kProgram);
    change(plan);
    return [bytes = bytes_of(plan)] { PlanSession{read_bytes(bytes)}; };
  };
  EXPECT_THAT(load_after([](Plan& plan) { plan.architecture = "armv9-a"; }),
              is_refused_as("needs armv9-a"));
  EXPECT_THAT(load_after([](Plan& plan) { plan.target = "npu"; }), is_refused_as("npu"));
  EXPECT_THAT(load_after([](Plan& plan) { plan.arena_bytes = 4; }),
              is_refused_as("outside its memory"));
  EXPECT_THAT(load_after([](Plan& plan) { plan.inputs[0].shape = {999}; }),
              is_refused_as("does not fit"));
  EXPECT_THAT(load_after([](Plan& plan) { plan.launches[0].work = KernelCall{"gone"}; }),
              is_refused_as("lacks the kernel"));
}

TEST(Npy, WhatIsWrittenIsReadBack) {
  for (const Array& array : {Array::of({}, {1}), Array::list({1, -2}), Array::of({2, 0}, {})}) {
    const std::string data(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
    EXPECT_EQ(parse_npy(npy_header(array) + data, "a.npy").digest(), array.digest());
  }
}

}  // namespace
}  // namespace tensormend::test
