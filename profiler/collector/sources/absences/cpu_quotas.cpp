#include "profiler/collector/sources/absences/cpu_quotas.h"

#include <fmt/format.h>

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/control_groups.h"

namespace gyre::collector {

void CpuQuotas::watch_groups_of(pid_t pid) {
  const std::string membership = proc::read(pid, "cgroup").value_or("");
  // Most processes are in the groups of the one before.
  if (membership == last_membership_ && clock::now() < last_watch_ + clock::kSecond) return;
  last_membership_ = membership;
  last_watch_ = clock::now();
  if (throttled_.empty()) last_read_ = last_watch_;
  for (const std::string& folder : control_group_folders(membership, "cpu")) {
    if (const auto quota = cpu_quota_of(folder)) throttled_.try_emplace(folder, quota->throttled);
  }
}

void CpuQuotas::read(History& history, int64_t now, int64_t age) {
  if (now < last_read_ + age) return;
  const int64_t before = std::exchange(last_read_, now);
  for (auto group = throttled_.begin(); group != throttled_.end();) {
    auto& [folder, throttled] = *group;
    const auto quota = cpu_quota_of(folder);
    if (quota && quota->throttled > throttled) {
      Segment& segment = history.current();
      const uint32_t name = segment.intern(
          fmt::format("{} (quota {:g} ms in each {:g} ms)", folder, quota->quota / 1e6, quota->period / 1e6));
      segment.append(segment.throttlings, {before, quota->throttled - throttled, name});
    }
    if (quota) throttled = quota->throttled;
    group = quota ? std::next(group) : throttled_.erase(group);
  }
}

}  // namespace gyre::collector
