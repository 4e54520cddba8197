#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace gyre::proc {

// The parts of a stat file in /proc that tell what a process costs, and how it ends. Times are in
// nanoseconds, rounded down to hundredths of a second.
struct Stat {
  static constexpr int64_t kPrecision = 10'000'000;

  pid_t parent = 0;
  int64_t system_time = 0;
  int64_t children_time = 0;       // the CPU time of the children that it has reaped, and of theirs
  std::optional<int> wait_status;  // of a process that has ended, and has not been reaped
};

std::optional<Stat> stat(pid_t pid);
std::optional<Stat> stat(pid_t pid, pid_t tid);

// The wait status of a process that has been reaped since `pidfd` was opened. Linux tells it from 6.15 on.
std::optional<int> wait_status_of(int pidfd);

}  // namespace gyre::proc
