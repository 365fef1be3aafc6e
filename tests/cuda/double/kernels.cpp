// The real NVRTC compiles each kernel, but its "cubin" is then the source, which loading compiles
// for the host.

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <map>
#include <span>
#include <utility>

#include "tests/cuda/double/emulation.h"
#include "tests/cuda/double/gpu.h"

using namespace tensormend::test::gpu;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUlib_st {
  std::string source;
};
struct CUkern_st {
  void (*run)(void** buffers, unsigned blocks, unsigned threads);
  size_t buffers;
  size_t parameters;
  unsigned most_threads;
  bool has_run = false;
};

namespace {

constexpr std::string_view kMark = "// The double's cubin\n";

std::map<nvrtcProgram, std::string> sources;
std::map<std::string, CUkern_st> kernels;

CUkern_st compiled(const std::string& source, std::string_view symbol) {
  std::string folder = std::filesystem::temp_directory_path() / "double-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "there is a folder to compile in");
  std::ofstream(folder + "/kernel.cpp")
      << tensormend::test::kCudaOnTheHost << source
      << std::format(
             "extern \"C\" void run(void** b, unsigned m, unsigned n) {{ run_grid<{}>(b, m, n); }}",
             symbol);
  // A misaligned vector traps, as on a GPU.
  const std::string command = std::format(
      "'{0}' -O1 -shared -fPIC -fno-strict-aliasing -fsanitize=alignment "
      "-fsanitize-undefined-trap-on-error -o '{1}/kernel.so' '{1}/kernel.cpp'",
      C_COMPILER, folder);
  // NOLINTNEXTLINE(bugprone-command-processor)
  void* library = std::system(command.c_str()) == 0
                      ? dlopen((folder + "/kernel.so").c_str(), RTLD_NOW)
                      : nullptr;
  std::filesystem::remove_all(folder);
  require(library != nullptr, "the library has the kernel");
  std::string head = source.substr(source.find("__launch_bounds__("));
  head.resize(head.find('\n'));
  return {reinterpret_cast<decltype(CUkern_st::run)>(dlsym(library, "run")),
          static_cast<size_t>(std::ranges::count(head, '*')),
          static_cast<size_t>(std::ranges::count(head, ',') + 1),
          static_cast<unsigned>(std::stoul(head.substr(head.find('(') + 1)))};
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers, const char* const* names) {
  const nvrtcResult status =
      REAL(NVRTC_FILE, nvrtcCreateProgram)(program, source, name, count, headers, names);
  guarded([&] { sources[*program] = std::string(kMark) + source; });
  return status;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  guarded([&] { *size = sources.at(program).size() + 1; });
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  guarded([&] { std::memcpy(cubin, sources.at(program).c_str(), sources.at(program).size() + 1); });
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;  // So no database takes these cubins for real ones.
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  return REAL(NVRTC_FILE, nvrtcCompileProgram)(program, count, options);
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return REAL(NVRTC_FILE, nvrtcDestroyProgram)(program);
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return REAL(NVRTC_FILE, nvrtcGetProgramLogSize)(program, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return REAL(NVRTC_FILE, nvrtcGetProgramLog)(program, log);
}
const char* nvrtcGetErrorString(nvrtcResult status) {
  return REAL(NVRTC_FILE, nvrtcGetErrorString)(status);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  const std::string source = static_cast<const char*>(code);
  if (!guarded([&] { require(source.starts_with(kMark), "the cubin is the double's own"); })) {
    return cudaErrorInvalidKernelImage;
  }
  *library = new CUlib_st{source};
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  wait_for_device();
  delete library;
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* symbol) {
  const bool found = guarded([&] {
    std::string source = library->source;
    if (const size_t barrier = source.rfind("__syncthreads();");
        barrier > source.find("__launch_bounds__") && planted("no barrier"))
      source.insert(barrier, "// ");
    const std::string key = source + symbol;
    if (!kernels.contains(key)) kernels.emplace(key, compiled(source, symbol));
    *kernel = &kernels.at(key);
  });
  return found ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  auto& kernel = *static_cast<CUkern_st*>(const_cast<void*>(function));
  const bool launched = guarded([&] {
    require(grid.x > 0 && grid.x < 1U << 31 && block.x > 0 && block.x <= kernel.most_threads,
            "a grid is within its bounds");
    require(grid.y * grid.z * block.y * block.z == 1 && shared_bytes == 0, "a grid has one axis");
    require(std::exchange(kernel.has_run, true) || !is_capturing(),
            "a kernel loads before a capture");
    std::vector<void*> values;
    for (size_t i = 0; i < kernel.parameters; ++i)
      values.push_back(*static_cast<void**>(arguments[i]));
    enqueue(stream, [=]() mutable {
      for (const void* buffer : std::span(values).first(kernel.buffers)) require_memory(buffer, 1);
      kernel.run(values.data(), grid.x, block.x);
    });
  });
  return launched ? cudaSuccess : cudaErrorInvalidConfiguration;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
