#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tensormend {

/// The processor's name, with its family, model and widest vector unit, since virtual machines
/// often give one name to several processors.
std::string describe_processor();

/// The first NVIDIA GPU's name.
std::string describe_gpu();

/// The cores that this process may use.
int available_cores();

/// The cores' worth of time, rounded up, that this process's control groups and their parents
/// allow, in cgroup v1 or v2. Empty if there is no quota. `root` has the folders proc and sys.
std::optional<int> quota_of_cores(const std::filesystem::path& root = "/");

/// With OMP_PROC_BIND or OMP_PLACES set, OpenMP binds the first thread to one place, mostly one
/// core, and each thread or process that it starts inherits that. While this object lives, a thread
/// that is so bound may run on all of OpenMP's places.
class AllCores {
 public:
  AllCores();
  ~AllCores();
  AllCores(const AllCores&) = delete;
  AllCores& operator=(const AllCores&) = delete;

 private:
  std::vector<int> place_;  // Empty if the thread was not bound.
};

/// The memory that this process holds, in megabytes.
struct MemoryUse {
  double now = 0;
  double peak = 0;
};
MemoryUse memory_use();

}  // namespace tensormend
