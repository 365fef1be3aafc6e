#include "base/machine.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/openmp.h"

namespace tensormend {
namespace {

/// The lines `name: value` of a file, up to the first blank one.
std::map<std::string, std::string> read_facts(const char* path) {
  std::map<std::string, std::string> facts;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const size_t colon = line.find(':');
    const size_t value = line.find_first_not_of(" \t", colon + 1);
    if (colon == std::string::npos || value == std::string::npos) continue;
    facts[line.substr(0, line.find_last_not_of(" \t", colon - 1) + 1)] = line.substr(value);
  }
  return facts;
}

/// Those that this thread may run on, in ascending order.
std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  std::vector<int> cores;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

void allow_cores(const std::vector<int>& cores) {
  cpu_set_t allowed{};
  for (const int core : cores) CPU_SET(core, &allowed);
  sched_setaffinity(0, sizeof(allowed), &allowed);
}

/// The cores of each, in ascending order.
std::vector<std::vector<int>> openmp_places() {
  const auto count = newer_openmp<int()>("omp_get_num_places");
  const auto size = newer_openmp<int(int)>("omp_get_place_num_procs");
  const auto fill = newer_openmp<void(int, int*)>("omp_get_place_proc_ids");
  std::vector<std::vector<int>> places;
  if (count == nullptr || size == nullptr || fill == nullptr) return places;
  for (int place = 0; place < count(); ++place) {
    fill(place, places.emplace_back(size(place)).data());
    std::ranges::sort(places.back());
  }
  return places;
}

/// No quota is written as "max" in v2, and as -1 in v1.
std::optional<int> quota_in(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, CPU_SETSIZE));
}

}  // namespace

std::string describe_processor() {
  std::map<std::string, std::string> facts = read_facts("/proc/cpuinfo");
  if (!facts.contains("model name")) {
    return fmt::format("implementer {} part {}", facts["CPU implementer"], facts["CPU part"]);
  }
  std::string_view vectors = "SSE";
  if (facts["flags"].contains("avx2")) vectors = "AVX2";
  if (facts["flags"].contains("avx512f")) vectors = "AVX-512";
  return fmt::format("{} (family {}, model {}, {})", facts["model name"], facts["cpu family"],
                     facts["model"], vectors);
}

std::string describe_gpu() {
  std::error_code missing;
  const std::filesystem::directory_iterator first("/proc/driver/nvidia/gpus", missing);
  if (first == std::filesystem::directory_iterator()) return "unknown GPU";
  return read_facts((first->path() / "information").c_str())["Model"];
}

int available_cores() {
  const AllCores unbound;
  const int cores = std::max(static_cast<int>(allowed_cores().size()), 1);
  // A container may see all of the host's cores, and have a quota of a few.
  return std::min(cores, quota_of_cores().value_or(cores));
}

std::optional<int> quota_of_cores(const std::filesystem::path& root) {
  std::optional<int> least;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;  // none in v2
  for (std::string group; std::getline(groups, number, ':') &&
                          std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() && !fmt::format(",{},", controllers).contains(",cpu,")) continue;
    const auto top = root / (controllers.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container may be told its group's name on the host, and have that group at the top.
    for (auto below = std::filesystem::path(group).relative_path();; below = below.parent_path()) {
      const std::optional<int> quota = quota_in(top / below);
      if (quota) least = std::min(*quota, least.value_or(*quota));
      if (below.empty()) break;
    }
  }
  return least;
}

AllCores::AllCores() {
  const std::vector<std::vector<int>> places = openmp_places();
  const auto own = std::ranges::find(places, allowed_cores());
  if (own == places.end()) return;
  place_ = *own;
  std::vector<int> all;
  for (const std::vector<int>& place : places) all.insert(all.end(), place.begin(), place.end());
  allow_cores(all);
}

AllCores::~AllCores() {
  if (!place_.empty()) allow_cores(place_);
}

MemoryUse memory_use() {
  std::map<std::string, std::string> facts = read_facts("/proc/self/status");
  const auto megabytes = [&](const char* name) {
    return std::strtod(facts[name].c_str(), nullptr) * 1024e-6;
  };
  return {.now = megabytes("VmRSS"), .peak = megabytes("VmHWM")};
}

}  // namespace tensormend
