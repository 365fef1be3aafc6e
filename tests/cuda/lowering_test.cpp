#include <gmock/gmock.h>

#include "compiler/cuda/backend.h"
#include "compiler/cuda/compiler.h"
#include "compiler/cuda/print_cuda.h"
#include "compiler/frontend/from_model.h"
#include "compiler/frontend/from_program.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/limits.h"
#include "runtime/cuda/toolkit.h"
#include "tests/support/gpu_cases.h"
#include "tests/support/plans.h"

namespace tensormend::test {
namespace {

using namespace native;
using testing::HasSubstr;
using testing::Not;

/// The kernel of a program that needs only one, without its prelude.
std::string source_of(const Tensor& program) {
  Backend backend = cuda::backend({.cores = 132}, false);
  backend.library.leads = false;
  const LoweredModule lowered = lower_graph(graph_of(program), backend);
  EXPECT_EQ(lowered.kernels.size(), 1);
  const std::string text = cuda::print_cuda(lowered.kernels.begin()->second, "k");
  return text.substr(text.find("typedef"));
}

TEST(CudaKernels, AlignedNeighboursAreReadAndWrittenAsVectors) {
  EXPECT_THAT(source_of(parse("x = input[2, 6, 4, 7] b = weight[6, 1, 1] y = add(x, b)")),
              AllOf(HasSubstr("load4(b0"), HasSubstr("store4(")));
  EXPECT_THAT(source_of(slice(input("x", {999}), {{1, 1, 400}})),
              AllOf(Not(HasSubstr("load4(")), HasSubstr("store4(")));
}

TEST(CudaKernels, AWarpSharesASumAlongMemoryButNotOneAcrossIt) {
  EXPECT_THAT(source_of(parse("x = input[99999, 64] y = sum(x, axes=[1])")),
              HasSubstr("across<float, Add, 32>"));
  EXPECT_THAT(source_of(parse("x = input[64, 99999] y = sum(x, axes=[0])")),
              Not(HasSubstr("across<")));
}

TEST(CudaKernels, ATransposeAndToomCooksTransformsGoThroughSharedMemory) {
  EXPECT_THAT(source_of(transpose(input("x", {300, 500}), {1, 0})),
              AllOf(HasSubstr("__shared__"), HasSubstr("__syncthreads")));
  const Tensor conv = parse("x = input[1, 64, 58, 58] w = weight[64, 64, 3, 3] y = conv(x, w)");
  const Tensor mutant =
      corrected_mutant(conv, "F(4,3) on axis 2, F(4,3) on axis 3, as matmul axis by axis");
  // With channels first the tiles stay the inner axis, so the first transform turns nothing.
  for (const bool channels_last : {false, true}) {
    const LoweredModule lowered =
        lower_graph(graph_of(mutant), cuda::backend({.cores = 132}, channels_last));
    const std::vector<Launch> launches = launches_of(lowered);
    ASSERT_EQ(launches.size(), 3);
    const auto nests_of = [&](const Launch& launch) {
      return lowered.kernels.at(std::get<KernelCall>(launch.work).symbol).nests.size();
    };
    EXPECT_EQ(nests_of(launches.front()), channels_last ? 2 : 1);
    EXPECT_EQ(nests_of(launches.back()), 2);
  }
}

TEST(CudaKernels, AnEncodersLayerIsTenLaunchesAndIsTimedUnfusedToo) {
  const LoweredModule lowered = lower_graph(graph_of(onnx_io::import_model(encoder_layer(1, 128))),
                                            cuda::backend({.cores = 132}, false), Variants::All);
  EXPECT_THAT(each(launches_of(lowered), &Launch::label), testing::SizeIs(10));
  const auto kinds_of = [](const Variant& variant) {
    std::string kinds;
    for (const Launch& launch : variant) kinds += "KL"[launch.work.index()];
    return kinds;
  };
  EXPECT_THAT(each(lowered.tasks.front().variants, kinds_of),
              testing::IsSupersetOf({"L", "LK", "K"}));
  EXPECT_THAT(each(lowered.tasks.at(3).variants, kinds_of), testing::IsSupersetOf({"K", "LKL"}));
}

TEST(CudaKernels, IndicesHave64BitsOnlyWhereTheyNeedThem) {
  EXPECT_THAT(source_of(parse("x = input[32768, 32768] y = mul(x, x)")), HasSubstr("typedef int"));
  EXPECT_THAT(source_of(parse("x = input[65536, 32772] y = mul(x, x)")), HasSubstr("typedef long"));
}

TEST(CudaDevice, CodeRunsOnLaterMinorVersionsOnly) {
  EXPECT_TRUE(cuda::runs(8, 6, "sm_80"));
  EXPECT_TRUE(cuda::runs(12, 0, "sm_120"));
  EXPECT_FALSE(cuda::runs(8, 0, "sm_86"));
  EXPECT_FALSE(cuda::runs(9, 0, "sm_80"));
}

class ForADescribedGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend = cuda_backend(false, H100_DESCRIPTION);
    } catch (const SystemError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  Backend backend;
};

TEST_F(ForADescribedGpu, NvrtcCompilesEachKindOfKernelForAnOlderGpuToo) {
  Database database;
  for (const GpuCase& given : chain(telling_cases(), kernel_cases(), operator_cases())) {
    const LoweredModule lowered = lower_graph(given.graph, backend);
    for (const auto& [symbol, cubin] : cuda::compile(lowered.kernels, "sm_80", database)) {
      EXPECT_TRUE(cubin.starts_with("\177ELF") && cubin.contains(symbol)) << given.name;
    }
  }
  EXPECT_THAT([] { cuda::cubin_of("void k() { oops; }", {}); },
              testing::ThrowsMessage<SystemError>(HasSubstr("kernel.cu(1)")));
}

TEST_F(ForADescribedGpu, CudnnDeclinesAWrongShapeAndOffersOtherEnginesForTf32) {
  const LoweredModule lowered = lower_graph(
      graph_of(parse("x = input[1, 64, 56, 56] w = weight[64, 64, 3, 3] y = conv(x, w)")), backend);
  auto call = std::get<LibraryCall>(launches_of(lowered).front().work);
  const auto engines = [&] { return cuda::cudnn_engines(call, backend.device, 3); };
  const std::vector<std::string> strict = engines();
  EXPECT_EQ(strict.size(), 3);
  call.tf32 = true;
  EXPECT_NE(engines(), strict);
  call.dilations = {2, 2};
  EXPECT_THAT(engines(), testing::IsEmpty());
}

TEST_F(ForADescribedGpu, APlanBeyondTheLimitsIsRefused) {
  const Plan good =
      gpu_case("", parse("x = input[5, 37] w = weight[37, 11] m = matmul(x, w) y = mul(m, m)"))
          .plans(backend)
          .front();
  const auto refusal =
      [&](const std::function<void(LibraryCall&, KernelCall&)>& change) -> std::string {
    Plan plan = good;
    change(std::get<LibraryCall>(plan.launches[0].work),
           std::get<KernelCall>(plan.launches[1].work));
    try {
      validate(plan);
      cuda::check_limits(plan);
      return "";
    } catch (const InputError& error) {
      return error.what();
    }
  };
  EXPECT_EQ(refusal([](auto&, auto&) {}), "");
  EXPECT_THAT(refusal([](auto&, auto& kernel) { kernel.threads = 2048; }), HasSubstr("grid"));
  EXPECT_THAT(refusal([](auto&, auto& kernel) { kernel.blocks = 1L << 31; }), HasSubstr("grid"));
  EXPECT_THAT(refusal([](auto&, auto& kernel) { kernel.symbol = "gone"; }), HasSubstr("lacks"));
  EXPECT_THAT(refusal([](auto&, auto& kernel) { kernel.buffers.resize(513); }),
              HasSubstr("too many"));
  EXPECT_THAT(refusal([](auto& call, auto&) { call.data.offset = 1; }), HasSubstr("does not fit"));
  EXPECT_THAT(refusal([](auto& call, auto&) { call.data.strides[0] = 36; }),
              HasSubstr("no library"));
}

}  // namespace
}  // namespace tensormend::test
