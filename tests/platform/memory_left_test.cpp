#include "platform/system/memory_left.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "platform/system/control_groups.h"
#include "tests/support/files.h"

namespace gyre::test {
namespace {

class PhysicalMemory : public testing::Test {
 protected:
  void write(const std::string& path, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ / path).parent_path());
    root_.write(path, text);
  }
  uint64_t left() const { return physical_memory_left(root_.path()); }

  TempDir root_;
};

TEST_F(PhysicalMemory, IsTheLeastOfTheMachineAndEachGroupAbove) {
  EXPECT_EQ(left(), UINT64_MAX);
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:     100 kB\n");
  write("proc/self/cgroup", "0::/slice/app\n");
  write("sys/fs/cgroup/slice/app/memory.max", "max\n");
  EXPECT_EQ(left(), 102'400);
  write("sys/fs/cgroup/slice/memory.max", "9000\n");
  write("sys/fs/cgroup/slice/memory.current", "8000\n");
  write("sys/fs/cgroup/slice/memory.stat", "anon 7000\ninactive_file 300\nactive_file 200\n");
  EXPECT_EQ(left(), 1500);
}

TEST_F(PhysicalMemory, FindsAContainersGroupOfTheFirstVersionAtTheTop) {
  write("proc/self/cgroup", "5:cpu:/docker/1f\n4:memory:/docker/1f\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "9500\n");
  EXPECT_EQ(left(), 0);
  write("sys/fs/cgroup/memory/memory.stat", "cache 1\ntotal_inactive_file 2500\n");
  EXPECT_EQ(left(), 2000);
}

using CpuQuotas = PhysicalMemory;

TEST_F(CpuQuotas, AreReadFromEitherVersion) {
  const std::string mount = root_ / "sys/fs/cgroup";
  EXPECT_EQ(control_group_folders("3:cpuset:/x\n2:cpu,cpuacct:/pod/app\n0::/\n", "cpu", root_.path()),
            (std::vector{mount + "/cpu/pod/app", mount + "/cpu/pod", mount + "/cpu", mount}));
  write("one/cpu.cfs_quota_us", "-1\n");
  write("one/cpu.cfs_period_us", "100000\n");
  write("one/cpu.stat", "nr_periods 9\nthrottled_time 7000\n");
  write("two/cpu.max", "max 100000\n");
  write("two/cpu.stat", "usage_usec 90\nthrottled_usec 7\n");
  for (const char* group : {"one", "two"}) EXPECT_FALSE(cpu_quota_of(root_ / group)) << group;
  write("one/cpu.cfs_quota_us", "50000\n");
  write("two/cpu.max", "50000 100000\n");
  for (const char* group : {"one", "two"}) {
    const auto [quota, period, throttled] = cpu_quota_of(root_ / group).value_or(CpuQuota{});
    EXPECT_EQ(std::tuple(quota, period, throttled), std::tuple(50'000'000, 100'000'000, 7000)) << group;
  }
}

}  // namespace
}  // namespace gyre::test
