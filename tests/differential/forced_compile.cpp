// Compiles a model with every race won and no tolerance to meet, so that each node that can have a
// kernel gets one, and each piece a random mutant. It prints the JSON report. Without arguments it
// prints the operators that have kernels.
//
// Usage: tensormend-forced-compile library|model DIRECTORY SEED ORT_LIBRARY [C_COMPILER]
//
// DIRECTORY has in.onnx and feed.npz, and gets out.onnx and out.so.

#include "base/npz.h"
#include "compiler/backends.h"
#include "compiler/frontend/operators.h"
#include "onnx_io/fused/expansion.h"
#include "onnx_io/read.h"
#include "onnx_io/write.h"
#include "optimizer/pipeline.h"
#include "optimizer/targets/native/native_target.h"
#include "optimizer/targets/ort/ort_target.h"
#include "tests/support/scripted_measurer.h"

namespace tensormend::test {
namespace {

void print_operators() {
  const auto print = [](const auto& table, auto name) {
    for (const auto& row : table) fmt::println("{}", row.*name);
  };
  print(functions(), &Function::name);
  print(native::native_operators(), &native::NativeOperator::op_type);
  for (const auto table :
       {onnx_io::arithmetic_lowerings(), onnx_io::fourier_lowerings(), onnx_io::layout_lowerings()})
    print(table, &onnx_io::Lowering::op_type);
  for (const auto table :
       {onnx_io::fused_attention_operators(), onnx_io::fused_feature_operators()})
    print(table, &onnx_io::FusedOperator::op_type);
}

void compile_forced(std::span<const std::string> arguments) {
  const std::filesystem::path directory = arguments[1];
  const Options options{
      .time_limit = 260,
      .tolerance = 1e30,
      .seed = std::stoull(arguments[2]),
      .inputs = parse_npz(MappedFile::open(directory / "feed.npz").text(), "feed")};
  const OnnxRuntime runtime({.threads = 1, .library = arguments[3]});
  Database decisions;
  const Observer observer;
  TimeBudget budget(options.time_limit, observer);
  const Context context{runtime, decisions, options, observer, budget};
  ScriptedMeasurer measurer(decisions, runtime);
  measurer.speedup = [&](const std::string& label) {
    return 2 + static_cast<double>(Digest::of(label).then({.low = options.seed}).low % 100) / 50;
  };
  const onnx_io::Model model = onnx_io::read_model(directory / "in.onnx");
  OutputFile model_file(directory / "out.onnx");
  if (arguments[0] == "model") {
    const Outcome outcome = run_pipeline(model, OrtTarget(context), measurer, context);
    write_model(std::get<onnx_io::Model>(outcome.artifact), model_file);
    return fmt::println("{}", to_json(outcome.report));
  }
  const native::Deployment deployment{.threads = 2,
                                      .compiler = arguments.size() > 4 ? arguments[4] : ""};
  native::Backend backend =
      make_backend(deployment, native::platform_of("cpu").describe(), decisions);
  backend.library.engines = [](const auto&) { return std::vector<native::LibraryCall>(); };
  const Outcome outcome =
      run_pipeline(model, NativeTarget(deployment, backend, measurer, context, Wrapping::Library),
                   measurer, context);
  OutputFile library_file(directory / "out.so");
  write_with_library(std::get<ModelWithLibrary>(outcome.artifact), model_file, library_file);
  fmt::println("{}", to_json(outcome.report));
}

}  // namespace
}  // namespace tensormend::test

int main(int argc, char** argv) try {
  constexpr int kMinArgumentCount = 5;
  if (argc < kMinArgumentCount) {
    tensormend::test::print_operators();
  } else {
    tensormend::test::compile_forced(std::vector<std::string>(argv + 1, argv + argc));
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return dynamic_cast<const tensormend::InputError*>(&error) != nullptr ? 2 : 4;
}
