#include "platform/system/memory_left.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "platform/process/proc.h"
#include "platform/system/control_groups.h"

namespace gyre {
namespace {

// The names that each version of control groups has for the same things.
struct Hierarchy {
  const char* limit;
  const char* usage;
  const char* cache[2];  // rows of memory.stat
};

constexpr Hierarchy kHierarchies[] = {
    {"/memory.max", "/memory.current", {"\nactive_file ", "\ninactive_file "}},
    {"/memory.limit_in_bytes", "/memory.usage_in_bytes", {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

uint64_t left_of(uint64_t limit, uint64_t used) { return limit - std::min(limit, used); }

uint64_t number_after(const std::string& text, std::string_view key) {
  const size_t place = text.find(key);
  return place == text.npos ? 0 : std::strtoull(&text[place + key.size()], nullptr, 10);
}

uint64_t left_in_group(const Hierarchy& hierarchy, const std::string& directory) {
  const auto read = [&](const char* name) { return proc::read_file(directory + name).value_or(""); };
  const std::vector<uint64_t> limit = proc::numbers(read(hierarchy.limit));
  if (limit.empty()) return UINT64_MAX;
  const std::string rows = read("/memory.stat");
  uint64_t used = number_after(read(hierarchy.usage), "");
  for (const char* row : hierarchy.cache) used = left_of(used, number_after(rows, row));
  return left_of(limit[0], used);
}

}  // namespace

uint64_t address_space_left() {
  constexpr size_t kSizeColumn = 0, kDataColumn = 5;  // of statm
  uint64_t left = UINT64_MAX;
  for (const auto& [resource, column] : {std::pair(RLIMIT_AS, kSizeColumn), {RLIMIT_DATA, kDataColumn}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const std::vector<uint64_t> pages = proc::numbers(proc::read_file("/proc/self/statm").value_or(""));
    if (column < pages.size()) left = std::min(left, left_of(limit.rlim_cur, pages[column] * getpagesize()));
  }
  return left;
}

uint64_t physical_memory_left(const std::string& root) {
  const uint64_t available =
      proc::number_in(proc::read_file(root + "/proc/meminfo").value_or(""), "MemAvailable");
  uint64_t left = available == 0 ? UINT64_MAX : available << 10;
  const std::string membership = proc::read_file(root + "/proc/self/cgroup").value_or("");
  for (const std::string& folder : control_group_folders(membership, "memory", root)) {
    for (const Hierarchy& hierarchy : kHierarchies) left = std::min(left, left_in_group(hierarchy, folder));
  }
  return left;
}

}  // namespace gyre
