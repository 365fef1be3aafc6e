#include "base/machine.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "base/scratch_folder.h"

namespace tensormend::test {
namespace {

/// `limits` are files under /sys/fs/cgroup.
std::optional<int> quota_with(const std::string& groups,
                              const std::map<std::string, std::string>& limits) {
  const ScratchFolder root;
  const auto put = [&](const std::string& name, const std::string& text) {
    create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text << "\n";
  };
  put("proc/self/cgroup", groups);
  for (const auto& [name, text] : limits) put("sys/fs/cgroup/" + name, text);
  return quota_of_cores(root.path());
}

TEST(Quota, IsTheLeastOfAGroupAndItsParents) {
  EXPECT_EQ(quota_with("0::/a/b", {{"a/b/cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_with("0::/a/b", {{"a/b/cpu.max", "800000 100000"},
                                   {"a/cpu.max", "250000 100000"},
                                   {"other/cpu.max", "100000 100000"}}),
            3);
}

TEST(Quota, IsFoundInVersion1AndInAContainer) {
  const std::string groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/";
  for (const std::string group : {"cpu/docker/abc/", "cpu/"}) {
    const auto quota_of = [&](const char* quota) {
      return quota_with(
          groups, {{group + "cpu.cfs_quota_us", quota}, {group + "cpu.cfs_period_us", "100000"}});
    };
    EXPECT_EQ(quota_of("200000"), 2);
    EXPECT_EQ(quota_of("-1"), std::nullopt);
  }
}

}  // namespace
}  // namespace tensormend::test
