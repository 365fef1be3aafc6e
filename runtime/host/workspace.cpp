#include "runtime/host/workspace.h"

#include <unistd.h>

#include <mutex>
#include <utility>

namespace tensormend::host {
namespace {

constexpr size_t kRunsBeforeShrinking = 8;
/// A workspace is freed once it has been idle for this many calls of each part.
constexpr size_t kIdleCallLimit = 64;

}  // namespace

bool ElasticPages::fit(size_t bytes, size_t patience) {
  const bool small = bytes < capacity_ / 2;
  small_calls_ = small ? small_calls_ + 1 : 0;
  most_needed_ = small ? std::max(most_needed_, bytes) : 0;
  if (bytes <= capacity_ && small_calls_ <= patience) return true;
  const size_t wanted = std::max(std::exchange(most_needed_, 0), bytes);
  capacity_ = small_calls_ = 0;
  if (!pages_.allocate(wanted)) return false;
  capacity_ = wanted;
  return true;
}

bool Workspace::fit(const TmProgram& program) {
  size_t for_all_workers = 0;
  return !__builtin_mul_overflow(registers[program.scratch_bytes], shares.all().size(),
                                 &for_all_workers) &&
         arena.fit(registers[program.arena_bytes], patience) &&
         scratch.fit(for_all_workers, patience);
}

void WorkspacePool::add_user() {
  const std::scoped_lock lock(mutex_);
  ++users_;
}

void WorkspacePool::remove_user() {
  const std::scoped_lock lock(mutex_);
  if (--users_ == 0) idle_.reset();
}

bool WorkspacePool::in_use() {
  const std::scoped_lock lock(mutex_);
  return users_ > 0;
}

Owned<Workspace> WorkspacePool::take() {
  if (const std::scoped_lock lock(mutex_); idle_)
    return std::exchange(idle_, std::move(idle_->next));
  // ONNX Runtime does not tell the size of its pool, and more workers than cores gain nothing.
  const long workers = std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
  Owned<Workspace> fresh = make<Workspace>(kRunsBeforeShrinking * version_.part_count);
  const bool complete = fresh && fresh->tensors.allocate(version_.port_count) &&
                        fresh->registers.allocate(version_.register_count) &&
                        fresh->sizes.allocate(version_.register_count + kMaxRank) &&
                        fresh->shares.allocate(workers) &&
                        fresh->addresses.allocate(version_.buffer_count) &&
                        fresh->arguments.allocate(version_.buffer_count);
  return complete ? std::move(fresh) : nullptr;
}

void WorkspacePool::give_back(Owned<Workspace> workspace) {
  Owned<Workspace> expired;  // It is freed after the mutex is released.
  const std::scoped_lock lock(mutex_);
  workspace->last_call = ++call_count_;
  workspace->next = std::move(idle_);
  idle_ = std::move(workspace);
  Owned<Workspace>* link = &idle_->next;
  while (*link && call_count_ - (*link)->last_call <= kIdleCallLimit * version_.part_count)
    link = &(*link)->next;
  expired = std::move(*link);
}

}  // namespace tensormend::host
