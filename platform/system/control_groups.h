#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Control groups of either version. Tests give a `root` that stands for "/".
namespace gyre {

// The folders of the groups whose limits of one controller ("cpu") may hold for a process, from its own group
// outwards. `membership` is the text of its /proc/PID/cgroup. Some of the folders may not exist.
std::vector<std::string> control_group_folders(const std::string& membership, std::string_view controller,
                                               const std::string& root = "");

// In nanoseconds.
struct CpuQuota {
  int64_t quota;
  int64_t period;
  int64_t throttled;  // so far, added up over the CPUs
};

// Empty if the group has none.
std::optional<CpuQuota> cpu_quota_of(const std::string& folder);

}  // namespace gyre
