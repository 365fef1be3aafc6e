// For LD_PRELOAD. At exit it prints how often the process has allocated.

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdio>

namespace {

std::atomic<long> count;

[[gnu::destructor]] void report() { dprintf(STDERR_FILENO, "%ld allocations\n", count.load()); }

template <class... Arguments>
void* counted(const char* name, Arguments... arguments) {
  ++count;
  return reinterpret_cast<void* (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" void* malloc(size_t size) { return counted("malloc", size); }
extern "C" void* memalign(size_t alignment, size_t size) {
  return counted("memalign", alignment, size);
}
extern "C" void* aligned_alloc(size_t alignment, size_t size) {
  return counted("aligned_alloc", alignment, size);
}
