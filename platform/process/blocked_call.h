#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>

namespace gyre {

// The system call in which a thread of another process sleeps. /proc tells this without waking the thread.
struct BlockedCall {
  int64_t number = -1;  // -1 outside a system call, as in a page fault
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;
};

// Empty if the thread is running or ready to run, or has ended.
std::optional<BlockedCall> blocked_call(pid_t pid, pid_t tid);

// The call's timeout in milliseconds if a ptrace stop would restart it from the beginning, and otherwise 0. A
// socket's timeout is not among the call's arguments, and is not found.
int64_t restarted_timeout_ms(pid_t tid, const BlockedCall& call);

// What the program would notice if a TracedThread stopped it in a call.
enum class StopEffect {
  kNone,         // the call goes on where it was, or restarts a timeout of a second at most
  kLateTimeout,  // the call restarts a long timeout from the beginning
  kCutShort,     // the call returns what it has transferred so far
};

StopEffect effect_of_stop(pid_t tid, const BlockedCall& call);

}  // namespace gyre
