#include "platform/system/control_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "platform/process/proc.h"

namespace gyre {

// Each line is "NUMBER:CONTROLLERS:PATH". Version 2 names no controllers, and has one mount for all.
std::vector<std::string> control_group_folders(const std::string& membership, std::string_view controller,
                                               const std::string& root) {
  std::vector<std::string> folders;
  std::istringstream lines(membership);
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);) {
    if (!controllers.empty() &&
        fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    const std::string mount = fmt::format("{}/sys/fs/cgroup{}{}", root, controllers.empty() ? "" : "/",
                                          controllers.empty() ? "" : controller);
    // A container has its own group at the top of the mount, whatever the path says.
    for (; group.size() > 1; group.erase(std::min(group.rfind('/'), group.size() - 1)))
      folders.push_back(mount + group);
    folders.push_back(mount);
  }
  return folders;
}

std::optional<CpuQuota> cpu_quota_of(const std::string& folder) {
  constexpr int64_t kMicrosecond = 1000;
  const auto read = [&](const char* name) { return proc::read_file(folder + name).value_or(""); };
  // A group with no quota has "max" or -1 in its place, which are not read as numbers.
  std::vector<uint64_t> limit = proc::numbers(read("/cpu.max"));
  if (limit.empty()) limit = proc::numbers(read("/cpu.cfs_quota_us") + read("/cpu.cfs_period_us"));
  if (limit.size() != 2) return std::nullopt;
  std::istringstream rows(read("/cpu.stat"));
  std::string key;
  for (int64_t value = 0; rows >> key >> value;) {
    if (key != "throttled_usec" && key != "throttled_time") continue;
    return CpuQuota{static_cast<int64_t>(limit[0] * kMicrosecond),
                    static_cast<int64_t>(limit[1] * kMicrosecond),
                    key == "throttled_usec" ? value * kMicrosecond : value};
  }
  return std::nullopt;
}

}  // namespace gyre
