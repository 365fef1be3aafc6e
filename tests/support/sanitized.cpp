#include "tests/support/sanitized.h"

#include <ranges>

#include "base/process.h"
#include "base/scratch_folder.h"
#include "compiler/assemble.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/compiler.h"
#include "compiler/cpu/print_c.h"
#include "compiler/cuda/print_cuda.h"
#include "mltp/build.h"
#include "runtime/measure/distance.h"
#include "tests/cuda/double/emulation.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using namespace native;
using Kernels = std::map<std::string, Kernel>;

constexpr std::string_view kDriver = R"(
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
const char* __asan_default_options(void) { return "detect_leaks=0"; }
static void* buffer(size_t bytes, const char* file) {
  void* start = memset(malloc(bytes), 0xff, bytes);
  if (*file && fread(start, 1, bytes, fopen(file, "r")) != bytes) abort();
  return start;
}
)";

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A block of C that replays a plan. Each buffer is an allocation of its own that starts as NaNs,
/// so that ASan sees any access outside it, and the result shows any element that was never
/// written.
std::string driver_for(const Plan& plan, const ScratchFolder& folder, size_t run) {
  std::map<size_t, Array> given;
  for (const Port& port : plan.inputs) given[port.buffer] = evaluated(input(port.name, port.shape));
  std::string text = "{\n";
  for (size_t i = 0; i < plan.code; ++i) {
    const std::span bytes =
        plan.buffers[i].memory == Memory::Constants ? plan.contents(i) : given[i].bytes;
    text += fmt::format(
        "void* b{} = buffer({}, {:?});\n", i, plan.buffers[i].bytes,
        bytes.empty() ? "" : folder.write(fmt::format("{}-{}", run, i), as_text(bytes)));
  }
  for (const Launch& launch : chain(plan.derivations, plan.launches)) {
    const auto& call = std::get<KernelCall>(launch.work);
    if (call.threads > 0) {
      text += fmt::format(
          "void {0}(void**, unsigned, unsigned);\n{0}((void*[]){{b{1}{2}}}, {3}, {4});\n",
          call.symbol, fmt::join(call.buffers, ", b"),
          fmt::join(
              each(call.symbols, [](int64_t size) { return fmt::format(", (void*){}", size); }),
              ""),
          call.blocks, call.threads);
      continue;
    }
    // In two ranges, since a kernel must be able to start anywhere.
    const int64_t tasks = element_count(call.extents);
    text += fmt::format("void {}({});\n", call.symbol, cpu::kKernelParameters);
    for (const auto& [begin, end] : {std::pair(tasks / 3, tasks), {0, tasks / 3}}) {
      if (begin == end) continue;
      text += fmt::format("{}((void*[]){{b{}}}, (long[]){{{}}}, {}, {}, 0);\n", call.symbol,
                          fmt::join(call.buffers, ", b"),
                          fmt::join(chain(call.extents, call.symbols, Shape{1}), ", "), begin, end);
    }
  }
  const size_t result = plan.outputs.front().buffer;
  return text + fmt::format("fwrite(b{}, 1, {}, fopen({:?}, \"w\"));\n}}\n", result,
                            plan.buffers[result].bytes,
                            (folder.path() / fmt::to_string(run)).string());
}

Tensor unless_empty(const Tensor& program, const Binding& sizes) try {
  return with_symbols(program, sizes);
} catch (const IrError&) {
  return nullptr;
}

std::vector<std::string> cpu_objects(const Kernels& kernels, const cpu::Isa& isa,
                                     const ScratchFolder& folder) {
  static Database database;
  static std::map<const cpu::Isa*, cpu::Compiler> compilers;
  const cpu::Compiler::Settings settings{C_COMPILER, &isa, {"-Og", "-fsanitize=address"}};
  std::vector<std::string> files;
  for (const std::string& object :
       compilers.try_emplace(&isa, settings, database).first->second.compile(kernels)) {
    files.push_back(folder.write(fmt::format("{}.o", files.size()), object));
  }
  return files;
}

/// Each kernel gets a function of its own name, which takes its arguments and its grid.
std::vector<std::string> cuda_sources(const Kernels& kernels, const ScratchFolder& folder) {
  std::string text(kCudaOnTheHost);
  for (const auto& [symbol, kernel] : kernels) {
    text += fmt::format(
        "namespace of_{0} {{\n{1}}}\n"
        "extern \"C\" void {0}(void** b, unsigned m, unsigned n) {{ "
        "run_grid<of_{0}::device_{0}>(b, m, n); }}\n",
        symbol, cuda::print_cuda(kernel, "device_" + symbol));
  }
  return {"-fsanitize=alignment,signed-integer-overflow", "-fno-sanitize-recover=all",
          folder.write("kernels.cpp", text)};
}

}  // namespace

std::string fault_under_asan(const Tensor& program, const LoweredModule& lowered,
                             std::vector<Launch> launches, const cpu::Isa* isa,
                             std::span<const Binding> sizes) {
  const ScratchFolder folder;
  const std::string driver = folder.path() / "driver";
  std::vector<std::string> command{C_COMPILER, "-fsanitize=address", "-o", driver};
  const auto link = [&](const Kernels& kernels) {
    command.append_range(isa == nullptr ? cuda_sources(kernels, folder)
                                        : cpu_objects(kernels, *isa, folder));
    return std::string();
  };
  LoweredModule chosen = lowered;
  chosen.tasks = {{.variants = {std::move(launches)}}};
  const Plan plan =
      make_plan({.deriver = isa == nullptr ? nullptr : cpu::backend(*isa, 1).deriver, .link = link},
                chosen, [](const Tensor& constant) { return evaluated(constant); });
  std::vector<Tensor> cases;
  std::string text = std::string(kDriver) + "int main(void) {\n";
  for (const Binding& size :
       sizes.empty() ? std::vector<Binding>(1) : std::vector(std::from_range, sizes)) {
    Plan sized = plan;
    const Tensor fixed = unless_empty(program, size);
    const auto shape_of_input = [&](const Port& port) {
      return lowered.values[lowered.outline.inputs[&port - plan.inputs.data()].buffer]
          .extents.bind(size)
          .fixed();
    };
    const bool taken = !program->dynamic || resize(sized, each(plan.inputs, shape_of_input));
    // A cropped transposed convolution has an inner extent that reaches zero one size early.
    Binding smaller = size;
    for (Index& extent : std::views::values(smaller)) extent = maximum(extent - 1, 1);
    if (taken ? !fixed : fixed && unless_empty(program, smaller))
      return fmt::format("it is wrongly {} at {}", taken ? "taken" : "declined", size);
    if (!taken) continue;
    text += driver_for(sized, folder, cases.size());
    cases.push_back(fixed);
  }
  command.insert(command.end(), {"-x", "c", folder.write("driver.c", text + "}\n")});
  for (const std::vector<std::string>& step : {command, {driver}}) {
    if (const ProcessResult result = run_process(step); !result.succeeded)
      return "failed: " + result.output;
  }
  for (size_t run = 0; run < cases.size(); ++run) {
    const Array actual =
        Array::adopt(ElementType::Float, cases[run]->shape, folder.read(fmt::to_string(run)));
    const Array expected = evaluated(cases[run]);
    const double error = distance({&actual, 1}, {&expected, 1}).severity();
    if (!(error < 1e-3))
      return fmt::format("the error is {} for {}\n{}", error, actual.shape, to_text(plan));
  }
  return "";
}

}  // namespace tensormend::test
