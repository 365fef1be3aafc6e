#include <dlfcn.h>
#include <sys/mman.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/cuda/double/gpu.h"

using namespace tensormend::test::gpu;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::vector<Work> waiting;
  std::optional<CUgraph_st> captured;
};
struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> time;
};

namespace tensormend::test::gpu {
namespace {

std::recursive_mutex turns;
std::map<const char*, size_t> allocations;
constexpr int kCacheBytes = 1 << 20;
std::set<const void*> cached_weights;
std::chrono::minutes stalls;
std::set<cudaStream_t> unbroken_captures;
thread_local std::string fault;
thread_local cudaStream_t capturing = nullptr;

void protect_memory(int access) {
  for (const auto& [start, bytes] : allocations) mprotect(const_cast<char*>(start), bytes, access);
}

size_t total_memory() {
  const char* given = std::getenv("DOUBLE_MEMORY");
  return given == nullptr ? size_t{8} << 30 : std::stoull(given);
}

size_t free_memory() {
  size_t left = total_memory();
  for (const auto& [start, bytes] : allocations) left -= bytes;
  return left;
}

cudaError_t cudart_status(const Work& call) {
  return guarded(call) ? cudaSuccess : cudaErrorUnknown;
}

template <class T>
cudaError_t destroy(T* object) {
  return cudart_status([&] { delete object; });
}

}  // namespace

void require(bool holds, std::string_view rule) {
  if (!holds) throw std::logic_error(std::string(rule));
}

bool guarded(const Work& call) try {
  const std::scoped_lock turn(turns);
  call();
  return true;
} catch (const std::logic_error& error) {
  fault = std::string("the double's rule is broken: ") + error.what();
  return false;
}

const char* last_fault() { return fault.c_str(); }

bool planted(std::string_view name) {
  const char* given = std::getenv("DOUBLE_FAULT");
  return given != nullptr && given == name;
}

void enqueue(cudaStream_t stream, Work work) {
  require(stream != nullptr, "the default stream is not in order with one that does not block");
  require(capturing == nullptr || capturing == stream, "a capture sees only its own stream");
  (stream->captured ? stream->captured->nodes : stream->waiting).push_back(std::move(work));
}

bool is_capturing() { return capturing != nullptr; }

void wait_for_device() {
  guarded([] { unbroken_captures.clear(); });
}

void read_weights(const void* start) {
  if (cached_weights.insert(start).second && planted("a slow memory")) ++stalls;
}

void require_memory(const void* start, size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  auto found = allocations.upper_bound(first);
  require(found != allocations.begin(), "an address is the GPU's");
  --found;
  require(first + bytes <= found->first + found->second, "a range lies within one allocation");
}

float as_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & 0xffffe000);
}

void* real(const char* file, const char* symbol) { return dlsym(dlopen(file, RTLD_NOW), symbol); }

}  // namespace tensormend::test::gpu

const char* cudaGetErrorString(cudaError_t) { return last_fault(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const std::map<cudaDeviceAttr, int> known{{cudaDevAttrComputeCapabilityMajor, 9},
                                            {cudaDevAttrComputeCapabilityMinor, 0},
                                            {cudaDevAttrL2CacheSize, kCacheBytes}};
  return cudart_status([&] {
    require(device == 0, "there is one GPU");
    *value = known.at(attribute);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = total_memory();
  return cudart_status([&] { *free = free_memory(); });
}

cudaError_t cudaMalloc(void** start, size_t bytes) {
  const std::scoped_lock turn(turns);
  if (bytes > free_memory()) return cudaErrorMemoryAllocation;
  return cudart_status([&] {
    require(!is_capturing(), "nothing is allocated during a capture");
    *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(*start, 0xff, bytes);
    mprotect(*start, bytes, PROT_NONE);
    allocations[static_cast<char*>(*start)] = bytes;
  });
}

cudaError_t cudaFree(void* start) {
  return cudart_status([&] {
    wait_for_device();
    munmap(start, allocations.at(static_cast<char*>(start)));
    allocations.erase(static_cast<char*>(start));
  });
}

cudaError_t cudaMallocHost(void** start, size_t bytes) {
  *start = std::memset(std::malloc(bytes), 0xff, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* start) {
  wait_for_device();
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudart_status([&] {
    enqueue(stream, [=] {
      if (kind != cudaMemcpyDeviceToHost) require_memory(to, bytes);
      if (kind != cudaMemcpyHostToDevice) require_memory(from, bytes);
      std::memcpy(to, from, bytes);
    });
  });
}

cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  return cudart_status([&] {
    enqueue(stream, [=] {
      require_memory(start, bytes);
      std::memset(start, value, bytes);
      if (bytes >= kCacheBytes) cached_weights.clear();
    });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (planted("no wait")) return cudaSuccess;
  const std::scoped_lock turn(turns);
  protect_memory(PROT_READ | PROT_WRITE);
  const cudaError_t status = cudart_status([&] {
    require(!stream->captured, "nothing waits for a stream that is being captured");
    for (const Work& work : std::exchange(stream->waiting, {})) work();
  });
  protect_memory(PROT_NONE);
  return status;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return cudart_status([&] {
    require(stream != nullptr && !stream->captured, "a capture starts on a stream that has none");
    stream->captured.emplace();
    capturing = stream;
    unbroken_captures.insert(stream);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (planted("a slow capture")) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return cudart_status([&] {
    require(std::exchange(capturing, nullptr) == stream, "a capture ends where it began");
    const CUgraph_st captured = std::exchange(stream->captured, {}).value_or(CUgraph_st());
    require(unbroken_captures.erase(stream) > 0, "nothing waits for the GPU during a capture");
    *graph = new CUgraph_st(captured);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {
  if (planted("no new graph")) return cudaErrorMemoryAllocation;
  *made = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return cudart_status([&] {
    for (const Work& node : graph->nodes) enqueue(stream, node);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return destroy(graph); }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return cudart_status([&] {
    require((flags == cudaEventRecordExternal) == is_capturing(),
            "in a capture only an external event gets a time, and elsewhere there is none such");
    event->time.reset();
    enqueue(stream, [=] { event->time = std::chrono::steady_clock::now() + stalls; });
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  if (!start->time || !end->time) return cudaErrorNotReady;
  *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
