#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace tensormend {

/// Zeroed memory from the system. Much of it gets huge pages where the system has them: kernels
/// stride through far more than a TLB covers in small ones. This needs nothing but libc.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { release(); }

  /// In the place of those that it has. False if the system refuses.
  [[nodiscard]] bool allocate(size_t size) {
    constexpr size_t kHugePage = size_t{2} << 20;
    release();
    const bool huge = size >= kHugePage / 2;
    const size_t mapped = size + (huge ? 2 * kHugePage : 1);
    if (mapped < size) return false;
    void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) return false;
    base_ = start_ = base;
    mapped_ = mapped;
    if (size_t room = mapped; huge && std::align(kHugePage, size, start_, room) != nullptr) {
      madvise(start_, room, MADV_HUGEPAGE);
    }
    return true;
  }

  void release() {
    if (base_ != nullptr) munmap(base_, mapped_);
    base_ = start_ = nullptr;
  }

  /// Null if it has none.
  [[nodiscard]] std::byte* start() const { return static_cast<std::byte*>(start_); }

 private:
  void* base_ = nullptr;
  size_t mapped_ = 0;
  void* start_ = nullptr;
};

}  // namespace tensormend
