#include "compiler/cpu/compiler.h"

#include <array>
#include <ranges>

#include "base/process.h"
#include "compiler/codegen/objects.h"
#include "compiler/cpu/host_archive.h"
#include "compiler/cpu/print_c.h"

namespace tensormend::native::cpu {
namespace {

constexpr std::string_view kAdvice =
    "Install GCC 11 or later, as with `apt install gcc` or `conda install gcc`, or name a compiler "
    "with --compiler";

/// The printer has hoisted and shared what these passes of GCC would, and they take a third of its
/// time.
constexpr auto kQuickerGcc = std::to_array<const char*>(
    {"-fno-code-hoisting", "-fno-gcse", "-fno-thread-jumps", "-fno-tree-bit-ccp", "-fno-tree-pre",
     "-fno-tree-pta", "-fno-tree-vrp", "--param=ggc-min-heapsize=262144"});

void run_compiler(const std::vector<std::string>& command) {
  const auto [succeeded, output] = run_process(command);
  if (succeeded) return;
  const size_t error = output.find("error");
  const size_t start = error == std::string::npos ? 0 : output.rfind('\n', error) + 1;
  throw SystemError("the C compiler {} failed: {}", command.front(),
                    output.substr(start, output.find('\n', start) - start));
}

Kernel probe() {
  Nest nest = Nest::over(0, {2});
  nest.value = number(0);
  return {.parameters = {{}}, .nests = {nest}};
}

}  // namespace

Compiler::Compiler(Settings settings, Database& database)
    : settings_(std::move(settings)), database_(database) {
  std::vector<std::filesystem::path> programs{settings_.program};
  if (settings_.program.empty()) programs = {TENSORMEND_C_COMPILER, "cc", "gcc", "clang"};
  std::string fault = settings_.program.empty()
                          ? "there is no C compiler"
                          : fmt::format("cannot run the C compiler {}", settings_.program.string());
  for (const std::filesystem::path& program : programs) {
    const auto [succeeded, output] = run_process({program, "--version"});
    if (!succeeded) continue;
    settings_.program = program;
    version_ = output.substr(0, output.find('\n'));
    try {
      link({{"probe", probe()}});
      return;
    } catch (const SystemError& error) {
      fault = error.what();
    }
  }
  throw SystemError("{}. {}", fault, kAdvice);
}

std::vector<std::string> Compiler::command(const std::vector<std::string>& arguments) const {
  return chain(
      std::vector<std::string>{
          settings_.program, "-O2", "-pipe", "-fPIC", "-ffp-contract=fast", "-fno-math-errno",
          "-mprefer-vector-width=512",
          fmt::format("-march={}",
                      (isa().without_vnni != nullptr ? *isa().without_vnni : isa()).name)},
      version_.contains("clang") ? std::vector<std::string>()
                                 : std::vector<std::string>(std::from_range, kQuickerGcc),
      settings_.flags,

      arguments);
}

std::vector<std::string> Compiler::compile(const std::map<std::string, Kernel>& kernels) {
  std::vector<std::string> sources;
  for (const auto& [symbol, kernel] : kernels) sources.push_back(print_c(kernel, symbol, isa()));
  const std::string toolchain = fmt::format("{} {}", version_, command({}) | std::views::drop(1));
  const auto compile_one = [&](const std::string& source) {
    const ScratchFolder folder;
    run_compiler(command(
        {"-x", "c", "-c", folder.write("kernel.c", source), "-o", folder.path() / "kernel.o"}));
    return folder.read("kernel.o");
  };
  return objects_of(sources, toolchain, database_, compile_one, settings_.out_of_time);
}

std::string Compiler::shared_library(std::span<const std::string> objects,
                                     const ScratchFolder& folder,
                                     const std::vector<std::string>& more) const {
  std::vector<std::string> arguments{"-shared", "-Wl,--as-needed", "-o",
                                     folder.path() / "kernels.so"};
  for (const auto& [i, object] : std::views::enumerate(objects)) {
    arguments.push_back(folder.write(fmt::format("{}.o", i), object));
  }
  run_compiler(command(chain(arguments, more)));
  return folder.read("kernels.so");
}

std::string Compiler::link(const std::map<std::string, Kernel>& kernels) {
  return kernels.empty() ? "" : shared_library(compile(kernels), ScratchFolder(), {});
}

std::string Compiler::link_with_host(std::span<const std::string> objects,
                                     std::span<const std::string> tables) const {
  const ScratchFolder folder;
  const std::string exports = folder.write("exports", "{ global: RegisterCustomOps; local: *; };");
  std::vector<std::string> more;
  for (const auto& [i, text] : std::views::enumerate(tables))
    more.insert(more.end(), {"-x", "c", folder.write(fmt::format("tables{}.c", i), text)});
  more.insert(more.end(),
              {"-x", "none", folder.write("host.a", host_archive()), "-s",
               "-Wl,-u,RegisterCustomOps,-z,defs", "-Xlinker", "--version-script=" + exports});
  // The specs that conda installs would put this machine's folder on the library's search path.
  if (const auto [is_gcc, built_in] = run_process({settings_.program, "-dumpspecs"}); is_gcc)
    more.push_back("-specs=" + folder.write("specs", built_in));
  return shared_library(objects, folder, more);
}

}  // namespace tensormend::native::cpu
