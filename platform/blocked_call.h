#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>

namespace gyre {

// Where a thread of another process sleeps, as /proc tells without waking it.
struct BlockedCall {
  int64_t number = -1;  // -1 outside a system call, as in a page fault
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;
};

// Empty if the thread is running or ready to run, or has ended.
std::optional<BlockedCall> blocked_call(pid_t pid, pid_t tid);

// The timeout in milliseconds that a stop would make the call begin again, or 0. A socket's is not seen.
int64_t restarted_timeout_ms(pid_t tid, const BlockedCall& call);

// What the program would notice if a TracedThread stopped it in a call.
enum class StopEffect {
  kNone,         // the call goes on where it was, or restarts a timeout of a second at most
  kLateTimeout,  // the call restarts a long timeout from the beginning
  kCutShort,     // the call returns what it has transferred so far
};

StopEffect effect_of_stop(pid_t tid, const BlockedCall& call);

}  // namespace gyre
