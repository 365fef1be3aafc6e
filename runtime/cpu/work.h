#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

// How a kernel runs on threads that its caller owns. Plans and kernel libraries share this, so it
// needs nothing but libc.

namespace tensormend::native::cpu {

/// A kernel's *tasks* are the iterations of its parallel loops, which have these extents. The
/// values of its symbols follow them. It runs the tasks from `begin` up to `end`, in the scratch
/// memory of `worker`.
using KernelEntry = void (*)(void* const* buffers, const int64_t* extents, int64_t begin,
                             int64_t end, int64_t worker);

/// The tasks that are left of one worker's share.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

/// One call of a kernel. Each worker starts on a share of its own, which is the same part of the
/// data from one kernel to the next, and then helps the others. So the work gets done by however
/// many workers turn up, and a slow core holds up little.
class Work {
 public:
  /// `shares` has one for each worker that there may be.
  Work(KernelEntry kernel, void* const* buffers, std::span<const int64_t> extents,
       std::span<Share> shares)
      : kernel_(kernel), buffers_(buffers), extents_(extents.data()) {
    int64_t tasks = 1;
    for (const int64_t extent : extents) tasks *= extent;
    const int64_t count = std::min(tasks, std::ssize(shares));
    shares_ = shares.first(count);
    grain_ = std::max<int64_t>(tasks / std::max(kGrains, 4 * count), 1);
    for (int64_t i = 0; i < count; ++i) {
      shares_[i].next.store(tasks * i / count, std::memory_order_relaxed);
      shares_[i].end = tasks * (i + 1) / count;
    }
  }

  /// How many it has a use for.
  [[nodiscard]] size_t workers() const { return shares_.size(); }

  /// Returns when each task is taken. The work is done once all workers have returned.
  void run_as(size_t worker) {
    if (all_taken_.load(std::memory_order_relaxed)) return;
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(worker + turn) % shares_.size()];
      for (int64_t begin = take(share); begin < share.end; begin = take(share)) {
        kernel_(buffers_, extents_, begin, std::min(begin + grain_, share.end),
                static_cast<int64_t>(worker));
      }
    }
    all_taken_.store(true, std::memory_order_relaxed);
  }

 private:
  static constexpr int64_t kGrains = 64;

  int64_t take(Share& share) const {
    return share.next.fetch_add(grain_, std::memory_order_relaxed);
  }

  KernelEntry kernel_;
  void* const* buffers_;
  const int64_t* extents_;
  std::span<Share> shares_;
  int64_t grain_ = 1;
  std::atomic<bool> all_taken_ = false;
};

}  // namespace tensormend::native::cpu
