#pragma once

#include <functional>
#include <optional>

#include "platform/process/blocked_call.h"
#include "platform/process/proc.h"
#include "profiler/collector/history/segment.h"

namespace gyre::buffer {
struct LockWatch;
}

namespace gyre::collector {

// Reads who holds a lock at this moment: a thread's id as the thread itself knows it, or one of these.
using ReadOwner = std::function<pid_t()>;
constexpr pid_t kNoOwner = 0;
constexpr pid_t kUnknownOwner = -1;

// A stack that the library has recorded for a watched lock: see buffer::LockWatch.
struct LockStack {
  std::shared_ptr<ThreadInfo> thread;
  uintptr_t address;  // of the futex for a wake, and else of the lock's owner field
  bool is_wake;
  int64_t time;
  uint64_t segment;  // its serial
  uint32_t stack;
};

// What the sources of one process offer to the code that explains its waits.
struct ProcessWaits {
  // The stack that allocated the block around an address, if that block was sampled. May be empty.
  std::function<std::vector<ModuleAddress>(uintptr_t)> find_allocation;
  buffer::LockWatch* watch = nullptr;  // null without a channel
  std::vector<LockStack> lock_stacks;  // that have come since the last poll

  // Its mappings of shared memory, which is where a lock between processes lies.
  std::vector<proc::Mapping> shared_mappings;
  int64_t shared_mappings_time = 0;
};

}  // namespace gyre::collector
