#pragma once

#include <array>

#include "base/pages.h"
#include "runtime/cpu/work.h"
#include "runtime/host/libc.h"
#include "runtime/host/tables.h"

namespace tensormend::host {

/// Of a tensor, and of a kernel's parallel loops.
inline constexpr size_t kMaxRank = 64;

/// An input or an output of a call.
struct Argument {
  std::byte* data = nullptr;
  size_t bytes = 0;
  size_t rank = 0;
  std::array<int64_t, kMaxRank> shape{};
};

/// Memory that follows what calls need. It grows at once, and shrinks when a good many in a row
/// have needed under half of it.
class ElasticPages {
 public:
  /// False if the system refuses.
  [[nodiscard]] bool fit(size_t bytes, size_t patience);
  [[nodiscard]] const Pages& pages() const { return pages_; }

 private:
  Pages pages_;
  size_t capacity_ = 0;
  size_t small_calls_ = 0;
  size_t most_needed_ = 0;  // by those
};

/// The memory of one call of any part.
struct Workspace {
  /// False if there is no memory.
  [[nodiscard]] bool fit(const TmProgram& program);

  size_t patience = 0;
  ElasticPages arena;
  ElasticPages scratch;
  List<Argument> tensors;  ///< The inputs, and then the outputs.
  List<int64_t> registers;
  List<int64_t> sizes;              ///< Of a launch.
  List<native::cpu::Share> shares;  ///< One for each worker that there may be.
  List<void*> addresses;            ///< Of the program's buffers.
  List<void*> arguments;            ///< Of a kernel.
  size_t last_call = 0;             ///< The pool's call count when this was last returned.
  Owned<Workspace> next;
};

/// Holds one workspace for each recent concurrent call, most recently used first. All parts and all
/// sessions share them. They are freed when they stay idle, or when the last session is destroyed.
class WorkspacePool {
 public:
  explicit WorkspacePool(const TmVersion& version) : version_(version) {}

  void add_user();
  void remove_user();
  [[nodiscard]] bool in_use();

  /// Null if there is no memory.
  Owned<Workspace> take();
  void give_back(Owned<Workspace> workspace);

 private:
  const TmVersion& version_;
  Mutex mutex_;
  Owned<Workspace> idle_;
  size_t users_ = 0;
  size_t call_count_ = 0;
};

}  // namespace tensormend::host
